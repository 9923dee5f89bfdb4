"""A fix that takes a share off the time of each kernel or copy that it applies to."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from traceutil.findings.evidence import kernels_in_one_step, time_in_calls
from traceutil.findings.places import in_kernels
from traceutil.findings.proposal import Proposal, shortening
from traceutil.results.document import Document, Finding, Kernel
from traceutil.results.start_up import fix_unless_start_up
from traceutil.results.wording import figure


@dataclass(frozen=True)
class Remedy:
    id: str
    title: str
    fix: str
    saves: float = 0.5  # of the kernels' time

    @property
    def assumption(self) -> str:
        return f"if {self.saves:.0%} of that goes"

    def proposal(self, kernels: list[Kernel], document: Document, assumption: str = "") -> Proposal:
        main = max(kernels, key=lambda kernel: kernel.points)
        rate = f", at {figure(main.gbs)} GB/s" if main.owner == "copy_exposed" and main.gbs else ""
        rows = sorted({row for kernel in kernels for row in kernel.rows})
        finding = Finding(
            id=self.id,
            title=self.title,
            rows=rows,
            points=sum(kernel.points for kernel in kernels) * self.saves,
            evidence=f"That takes {time_in_calls(kernels, document)}{rate}."
            + kernels_in_one_step(kernels, rows, document),
            fix=fix_unless_start_up(self.fix, self.id, document),
            assumption=assumption or self.assumption,
        )
        return shortening(in_kernels(finding, kernels), kernels, self._saved, hides=self.saves == 1)

    def _saved(self, kernel: Kernel) -> float:
        return self.saves * kernel.points


def by_remedy(
    kernels: Iterable[Kernel], remedy_for: Callable[[Kernel], Remedy | None]
) -> dict[Remedy, list[Kernel]]:
    """Remedies with one id make one finding, in the words of that for the largest kernel."""
    groups: defaultdict[str, list[tuple[Remedy, Kernel]]] = defaultdict(list)
    for kernel in kernels:
        if remedy := remedy_for(kernel):
            groups[remedy.id].append((remedy, kernel))
    return {
        max(pairs, key=lambda pair: pair[1].points)[0]: [kernel for _, kernel in pairs]
        for pairs in groups.values()
    }
