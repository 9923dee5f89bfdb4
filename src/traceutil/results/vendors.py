"""Advice is written for NVIDIA's GPUs, and reworded here for AMD's."""

from traceutil.results.document import Document

SHOW_CLOCKS = "nvidia-smi -q -d CLOCK,PERFORMANCE"
_ON_AMD = {
    SHOW_CLOCKS: "amd-smi metric",
    "nvidia-smi topo -m": "amd-smi topology",
    "nvidia-smi": "amd-smi",
    # Without it, PyTorch converts them back for MIOpen.
    "memory format.": "memory format, and set PYTORCH_MIOPEN_SUGGEST_NHWC=1.",
}


def for_vendor(text: str, document: Document) -> str:
    if any(gpu.vendor == "amd" for gpu in document.gpus):
        for nvidias, amds in _ON_AMD.items():
            text = text.replace(nvidias, amds)
    return text
