"""What the capture lacked, and the flags that would record it next time."""

from traceutil.analysis.gpus import JobGpus
from traceutil.results.document import Document, Notice

_WORTH_ASKING = 2  # points

_HOW = {
    "shapes": {
        "torch": "For FLOPs of each kernel: torch.profiler.profile(record_shapes=True).",
        "nsys": "For FLOPs of each kernel: nsys profile --pytorch=autograd-shapes-nvtx.",
    },
    "steps": {
        "torch": "For exact steps: traceutil record, or a schedule= and prof.step() each step.",
        "nsys": 'For exact steps: traceutil record, or torch.cuda.nvtx.range(f"step {i}").',
    },
    "graph_kernels": {
        "nsys": "For the kernels inside CUDA graphs: nsys profile --cuda-graph-trace=node.",
    },
    "ranks": {
        "torch": "To find stragglers: export a trace on every rank, and pass the folder.",
        "nsys": "To find stragglers: nsys profile -o rank%q{RANK} on every rank; pass the folder.",
    },
    "old_store": dict.fromkeys(
        ("torch", "nsys"),
        "For peak memory and the types of collectives: this store predates them, so ingest again.",
    ),
    "host_frames": {
        "torch": "For the Python code in the long gaps: record --stacks, or with_stack=True and "
        "the CPU's activity.",
        "nsys": "For what fills the long gaps: put torch.cuda.nvtx.range() around the host's work.",
    },
}


def capture_hints(document: Document, job: JobGpus) -> list[Notice]:
    unexplained = sum(
        evidence.long_gap_points
        for evidence in document.idle
        if evidence.id in ("idle.host_code", "idle.data_loading") and evidence.host_activity is None
    )
    unblamed = sum(each.points for each in document.stragglers if each.reason is None)
    lacks = {
        "shapes": not any(gpu.has_shapes for gpu in job.gpus)
        and document.matmul_percent >= _WORTH_ASKING,
        "steps": document.window.source == "period"
        or any(gpu.source == "extent" and not gpu.has_markers for gpu in job.gpus),
        "graph_kernels": any(kernel.kind == "graph" for kernel in document.kernels),
        "ranks": max(document.points("comm.unsplit"), unblamed) >= _WORTH_ASKING
        and (job.is_subset or len(job.gpus) == 1)
        and all(warning.code != "gpu_without_steps" for warning in document.warnings),
        "old_store": any(gpu.read_version is None for gpu in job.gpus),
        "host_frames": unexplained >= _WORTH_ASKING and not any(gpu.has_stacks for gpu in job.gpus),
    }
    profiler = job.gpus[0].format
    return [
        Notice(code, _HOW[code][profiler])
        for code, is_lacking in lacks.items()
        if is_lacking and profiler in _HOW[code]
    ]
