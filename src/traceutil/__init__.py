"""Names the cause of every lost point of MFU in Nsight Systems and torch.profiler traces.

Only the names exported here are public. The modules behind them may change in any release.
"""

from typing import TYPE_CHECKING

from traceutil.errors import InputError

if TYPE_CHECKING:
    from traceutil.api import attribute, diff
    from traceutil.comparison.result import Comparison
    from traceutil.result import Attribution

__all__ = ["Attribution", "Comparison", "InputError", "attribute", "diff"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `traceutil --help` does not wait for DuckDB.
        if name not in __all__:
            raise AttributeError(f"module 'traceutil' has no attribute {name!r}")
        from traceutil import api

        return getattr(api, name)
