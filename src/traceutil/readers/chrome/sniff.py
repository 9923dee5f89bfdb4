"""Tells a Chrome trace from other JSON."""

import re
from contextlib import closing
from pathlib import Path

from traceutil.readers import limits
from traceutil.readers.unwrap import read_blocks

EXPORT_SIGN = rb'\A\{"traceutil_export":'
_TRACE_SIGN = re.compile(rb'"traceEvents"\s*:|"ph"\s*:\s*"')


def holds_events(path: Path) -> bool:
    """Whether a JSON file is a trace, as opposed to a config, a saved result or an export."""
    seen, overlap = 0, b""
    with closing(read_blocks(path)) as blocks:
        for block in blocks:
            if _TRACE_SIGN.search(overlap + block):
                return not re.match(EXPORT_SIGN, block)
            seen, overlap = seen + len(block), (overlap + block)[-64:]
            if seen > limits.METADATA_BYTES:
                break
    return False
