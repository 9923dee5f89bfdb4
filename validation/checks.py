"""A check, its outcome, and the table of them all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from traceutil.report.tables import Column, Row, Table


class CannotRunError(Exception):
    """A peer or an input is missing, so nothing was compared."""


@dataclass(frozen=True)
class Case:
    name: str
    difference: float  # traceutil's figure less the reference, in the check's unit
    detail: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    unit: str
    tolerance: float
    cases: Sequence[Case]
    upper_bound: bool = False  # traceutil's figure claims only not to be exceeded

    def excess(self, case: Case) -> float:
        size = -case.difference if self.upper_bound else abs(case.difference)
        return math.inf if math.isnan(size) else size - self.tolerance

    @property
    def misses(self) -> list[Case]:
        return [case for case in self.cases if self.excess(case) > 0]

    @property
    def verdict(self) -> str:
        if not self.cases:
            return "NOT RUN"
        return "MISS" if self.misses else "pass"


def percent_off(ours: float, reference: float) -> float:
    return 100 * (ours / reference - 1)


def table(checks: Iterable[Check]) -> Table:
    columns = [
        Column("Check", wraps=True),
        Column("Cases", right=True),
        Column("Worst case", wraps=True),
        Column("Difference", right=True),
        Column("Tolerance", right=True),
        Column("Result"),
    ]
    return Table(columns, [_row(check) for check in checks])


def _row(check: Check) -> Row:
    if not check.cases:
        return Row([check.name, "0", "", "", "", check.verdict])
    worst = max(check.cases, key=check.excess)
    sign = "≥ " if check.upper_bound else "± " if check.tolerance else ""
    return Row(
        [
            check.name,
            str(len(check.cases)),
            (worst.detail or worst.name) if worst.difference else "all equal",
            f"{worst.difference:+.3g} {check.unit}" if worst.difference else "0",
            f"{sign}{check.tolerance:g} {check.unit}",
            check.verdict,
        ]
    )
