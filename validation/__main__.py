"""Prints one table of every check. Exits with 1 if any misses or cannot run."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from traceutil.errors import InputError
from traceutil.report.tables import to_markdown
from traceutil.report.terminal import to_terminal
from validation import holistic, nsight, planted, published, replay, runs, sweep
from validation.checks import CannotRunError, Check, table

_DATA = Path(__file__).resolve().parents[2] / "shared"

Group = Callable[[Path], Iterator[Check]]

GROUPS: Mapping[str, Group] = {
    "nsys-stats": nsight.kernel_checks,
    "nsys-recipe": nsight.overlap_checks,
    "hta": holistic.checks,
    "sweep": sweep.checks,
    "logs": runs.step_checks,
    "published": published.checks,
    "replay": replay.pair_checks,
    "blame": replay.blame_checks,
    "edges": replay.edge_checks,
    "gains": runs.gain_checks,
    "planted": planted.checks,
}


def run_group(name: str, shared: Path) -> list[Check]:
    print(f"Checking {name}", file=sys.stderr)
    try:
        return list(GROUPS[name](shared))
    except (CannotRunError, InputError, OSError) as error:
        return [Check(f"{name}: {error}", "", 0, [])]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("--only", choices=GROUPS, action="append", help="run only this group")
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    parser.add_argument(
        "--data", type=Path, default=_DATA, help="the folder that holds traces/ and facts/"
    )
    options = parser.parse_args(arguments)
    if not (options.data / "traces").is_dir():
        parser.error(f"{options.data} has no traces folder. See docs/validation.md.")
    data = options.data.resolve()
    checks = [check for name in options.only or GROUPS for check in run_group(name, data)]
    page = [table(checks)]
    width = shutil.get_terminal_size((140, 0)).columns
    print(to_markdown(page) if options.markdown else to_terminal(page, width), end="")
    for check in checks:
        for case in check.misses:
            print(f"{check.name}: {case.name} is off by {case.difference:.4g}", file=sys.stderr)
    return int(any(check.verdict in ("MISS", "NOT RUN") for check in checks))


if __name__ == "__main__":
    sys.exit(main())
