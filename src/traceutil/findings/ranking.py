"""Picks the largest recoverable losses, and estimates the run after each fix."""

from msgspec.structs import replace

from traceutil.document import Document, Finding
from traceutil.findings import communication, host, matmuls, memory
from traceutil.settings import Settings

_MOST = 5
_LEAST_POINTS = 0.5


def rank_findings(document: Document, settings: Settings) -> list[Finding]:
    candidates = [
        *host.findings(document),
        *communication.findings(document, settings),
        *matmuls.findings(document),
        *memory.findings(document),
    ]
    worthwhile = [finding for finding in candidates if finding.points >= _LEAST_POINTS]
    worthwhile.sort(key=lambda finding: -finding.points)
    return [_with_estimate(finding, document) for finding in worthwhile[:_MOST]]


def _with_estimate(finding: Finding, document: Document) -> Finding:
    left = 1 - finding.points / 100
    step_ms, mfu = document.window.step_ms, document.mfu
    if left <= 0:
        return finding
    return replace(finding, step_ms_after=step_ms and step_ms * left, mfu_after=mfu and mfu / left)
