"""Losses that a run may pay only once, in a window that no steps bound."""

from traceutil.results.document import Document
from traceutil.results.wording import lower_first

# Building a model, loading its weights and its first pass leave these.
_LEFT_BY_START_UP = ("idle.host_code", "idle.compile", "idle.allocator", "copy.pageable")


def may_be_start_up(finding_id: str, document: Document) -> bool:
    return document.window.source == "extent" and finding_id in _LEFT_BY_START_UP


def fix_unless_start_up(fix: str, finding_id: str, document: Document) -> str:
    if not may_be_start_up(finding_id, document):
        return fix
    recurring = lower_first(fix)
    return f"If this is start-up, start the capture after it. If it recurs, {recurring}"
