"""How traces are read and where the work runs. Unlike Settings, these do not shape a result."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    nsys: Path | None = None
    strict: bool = False
