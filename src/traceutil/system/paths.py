"""Where the package's own files are, and those that a user names."""

import os
from pathlib import Path

from traceutil.errors import InputError

PACKAGE = Path(__file__).parents[1]
DATA = PACKAGE / "data"
# A wheel carries queries/ inside the package; a checkout keeps it at the top.
QUERIES = next(p for p in (PACKAGE / "queries", PACKAGE.parents[1] / "queries") if p.is_dir())


def as_path(given: object, what: str) -> str | os.PathLike[str]:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} is given by its path, not as {type(given).__name__}.")
    return given


def as_typed(name: str | os.PathLike[str]) -> Path:
    """Expands a leading ~, as no shell does for a keyword, unless a file has that very name."""
    # Unlike Path's methods, these never raise on a name that is not a usable path.
    return Path(name if os.path.lexists(name) else os.path.expanduser(name))  # noqa: PTH111
