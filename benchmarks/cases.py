"""What is measured, and the targets that it is held to."""

from dataclasses import dataclass
from typing import Literal

COLD = "traceutil"
CACHED = "traceutil, again"
OTHER_STEPS = "traceutil, again with --steps"


@dataclass(frozen=True)
class Case:
    name: str
    input: str | None = None  # see inputs.py
    peers: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()  # after `attribute INPUT`, if there is an input
    is_large: bool = False


CASES = (
    Case("help", arguments=("--help",)),
    Case("demo", arguments=("demo",)),
    Case("nanogpt", "nanogpt_x24.json", ("json.load", "HTA")),
    Case("vit", "vit_x30.sqlite", ("nsys stats", "nsys-ai")),
    Case("report", "unet3d.nsys-rep", ("nsys export",)),
    Case("nanogpt-10x", "nanogpt_x240.json", is_large=True),
    Case("vit-10x", "vit_x300.sqlite", is_large=True),
    Case("vit-10x-steps", "vit_x300.sqlite", arguments=("--steps=10:14",), is_large=True),
    Case("stacks", "stacks_x4.json"),
    Case("stacks-4x", "stacks_x16.json"),
    Case("nested", "nested_x2.sqlite"),
    Case("nested-4x", "nested_x8.sqlite"),
    Case("shapes", "shapes.json", arguments=("--memory-limit=300MB",)),
    *(Case(f"ranks-{count}", f"ranks_{count}") for count in (64, 256, 1024)),
    Case("ranks-16384", "ranks_16384", is_large=True),
)

Run = tuple[str, str]  # a case and a tool


@dataclass(frozen=True)
class Target:
    """An upper bound on a figure, or on its ratio to that of another run."""

    run: Run
    figure: Literal["seconds", "peak_mb"]
    most: float
    against: Run | None = None


_LINEAR = 4 * 1.2  # four times the input; growth with a product would give 16

TARGETS = (
    Target(("help", COLD), "seconds", 0.3),
    Target(("demo", COLD), "seconds", 1),
    Target(("nanogpt", COLD), "seconds", 1 / 20, ("nanogpt", "HTA")),
    Target(("nanogpt", COLD), "seconds", 0.36, ("nanogpt", "json.load")),
    Target(("vit", COLD), "seconds", 0.5, ("vit", "nsys stats")),
    *(
        target
        for name in ("nanogpt", "vit")
        for target in (
            Target((name, COLD), "peak_mb", 800),
            Target((name, CACHED), "seconds", 1 / 3, (name, COLD)),
            Target((name, OTHER_STEPS), "seconds", 1 / 3, (name, COLD)),
            Target((f"{name}-10x", COLD), "seconds", 12, (name, COLD)),
            Target((f"{name}-10x", COLD), "peak_mb", 1500),
        )
    ),
    Target(("vit-10x-steps", COLD), "peak_mb", 1500),
    Target(("stacks-4x", COLD), "seconds", _LINEAR, ("stacks", COLD)),
    Target(("nested-4x", COLD), "seconds", _LINEAR, ("nested", COLD)),
    Target(("shapes", COLD), "peak_mb", 300),
    Target(("ranks-256", COLD), "seconds", _LINEAR, ("ranks-64", COLD)),
    Target(("ranks-1024", COLD), "seconds", _LINEAR, ("ranks-256", COLD)),
    Target(("ranks-16384", COLD), "seconds", 4 * _LINEAR, ("ranks-1024", COLD)),
    Target(("ranks-16384", COLD), "peak_mb", 4000),
)
