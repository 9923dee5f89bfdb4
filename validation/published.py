"""Published MFU figures, recomputed from their dimensions and timings."""

import csv
from collections.abc import Iterator
from pathlib import Path

from tests.flops.test_published import recomputed
from validation.checks import Case, Check

_UNSUPPORTED_CONVENTIONS = ("korthikanti_hw", "published_4.10e12")


def checks(shared: Path) -> Iterator[Check]:
    """Each row has its own tolerance, from the digits to which it was published."""
    cases = []
    with (shared / "facts" / "published_mfu.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            reproduces = (row["test_kind"], row["reproduces"]) == ("end_to_end", "yes")
            if reproduces and row["convention"] not in _UNSUPPORTED_CONVENTIONS:
                ours = recomputed(row)  # type: ignore[no-untyped-call]
                share = (ours - float(row["reported"])) / float(row["tolerance"])
                detail = f"{row['id']}: {ours:.2f}, published {row['reported']}"
                cases.append(Case(row["id"], share, detail))
    yield Check("Published MFU, HFU and TFLOP/s", "× its own", 1, cases)
