"""What to do about each wait for the host, given what the run does already."""

import re
from collections import Counter
from statistics import fmean

from traceutil.kernels.names import INDUCTOR_KERNEL
from traceutil.results.document import CPU_COLLECTIVE, Document, IdleEvidence, is_pageable
from traceutil.results.start_up import fix_unless_start_up
from traceutil.results.wording import figure, per_period

_FIXES = {
    "idle.allocator": "Keep tensor sizes steady, drop any empty_cache() from the loop, and on "
    "Linux set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    "idle.gc": "Call gc.freeze() and gc.disable() after set-up, and collect on all ranks together "
    "every few hundred steps.",
    "idle.checkpoint": "Save with torch.distributed.checkpoint.async_save (it needs a gloo "
    "group), or less often. The share here holds only if the run saves as often as this window "
    "does.",
}
_BY_ACTIVITY = [
    (
        "idle.host_code",
        f"^{CPU_COLLECTIVE}",
        "The host waits for a collective on the CPU, or for the last rank to reach it. Use NCCL "
        "for tensors on the GPU, drop any barrier from the loop, and see what the other ranks do.",
    ),
    (
        "idle.host_code",
        "(Event|Stream)Query$",
        "The host polls the GPU, and sleeps on after it has finished. Unset "
        "TORCH_NCCL_BLOCKING_WAIT, or replace your own loop of query() with wait_event().",
    ),
    (
        "idle.host_code",
        r"^(cu|cuda|hip)\w*Launch",
        "The launch call itself stalls. See whether another thread is in a long call to the driver "
        "then, and rule out the profiler and a busy CPU.",
    ),
    (
        "idle.host_code",
        r"^aten::_(scaled_dot_product_)?cudnn_attention",
        "As a rule, that is cuDNN building a kernel for sizes that it has not seen. Pad batches to "
        "a few lengths, or call torch.backends.cuda.enable_cudnn_sdp(False).",
    ),
    (
        "idle.host_code",
        r"^aten::(cudnn_|miopen_)?convolution",
        "As a rule, that is the library choosing a kernel for sizes that it has not seen. Pad "
        "inputs to a few sizes, and until then keep torch.backends.cudnn.benchmark off.",
    ),
    (
        "idle.allocator",
        "Host(Alloc|Malloc|Free|Register)|(Malloc|Free)Host",
        "This is pinned host memory: reuse one buffer, or pin in the loader with pin_memory=True.",
    ),
    (
        "idle.checkpoint",
        "async",
        "The save is asynchronous, but first copies the state to the host, and may wait for the "
        "last one. Stage into reused pinned memory, or save less often.",
    ),
]
_SHOW_SYNCS = " torch.cuda.set_sync_debug_mode('warn') shows most such lines."
_SYNC_FIXES = {
    "read": "The host reads from the GPU. Keep values there, log them only every few steps, and "
    f"pad to fixed shapes where sizes depend on the data.{_SHOW_SYNCS}",
    "upload": "Copies to the GPU block. Make small tensors on the device, or once outside the "
    f"loop, and copy others from pinned memory with non_blocking=True.{_SHOW_SYNCS}",
    "launch": "Every launch returns only once its kernel has ended. Unset CUDA_LAUNCH_BLOCKING (on "
    "AMD, HIP_LAUNCH_BLOCKING and AMD_SERIALIZE_KERNEL), and run without any debugger.",
    "wait": "The host asks to wait, mostly with nothing to read. Drop your own synchronize() from "
    "the loop, and time with CUDA events. In a library, look for a non-blocking option.",
}
_OTHER_SYNCS = {"read": "reads from the GPU", "upload": "blocking uploads", "wait": "other waits"}
_LOGGING_READS = 2  # a step, as for the loss and a norm, which a graph can leave outside
_SHORT_POINTS = 3
_IN_A_PASS = re.compile(r"(?i)(forward|backward\d*)\W*$")
_LOADING = re.compile("(?i)data|load|batch.?gen|(get|next).?batch|fetch|collate|dali|__next__")
_SIZED_BY_DATA = ("aten::nonzero", "aten::_unique2", "aten::unique_dim", "aten::bincount")
_TRAINING_ITSELF = re.compile(r"^(Optimizer\.step#|Torch-Compiled Region|CompiledFunction)")
_FUSED_UPDATE = re.compile("aten::_fused_(adam|sgd|adagrad)")
_COMPILER = re.compile("(?i)compil|dynamo|inductor")


def fix_for(row: str, evidence: list[IdleEvidence], document: Document) -> str:
    if row == "idle.data_loading":
        return _loader_fix(evidence[0].host_activity or "", document)
    if row == "idle.host_optimizer":
        return _cpu_optimizer_fix(document)
    if row == "idle.compile":
        return _compile_fix(evidence, document)
    if row == "idle.host_sync":
        return _SYNC_FIXES["launch"] if document.launches_block else _sync_fix(evidence)
    activity = evidence[0].host_activity or "" if evidence else ""
    fitting = (fix for of, sign, fix in _BY_ACTIVITY if of == row and re.search(sign, activity))
    fix = next(fitting, None) or _FIXES.get(row) or _host_fix(row, activity, document)
    return fix_unless_start_up(fix, row, document)


def _cpu_optimizer_fix(document: Document) -> str:
    is_fused = any(_FUSED_UPDATE.match(str(each.key)) for each in document.by_operator)
    otherwise = "overlap it" if is_fused else "use a fused CPU optimizer, and overlap it"
    return (
        "Keep the optimizer's state on the GPU if memory allows (shard it, or use 8-bit states). "
        f"Otherwise {otherwise} with backward."
    )


def _compile_fix(evidence: list[IdleEvidence], document: Document) -> str:
    has_steps = document.window.source != "extent" and (document.window.steps or 0) > 1
    skip = "leave it out with --steps" if has_steps else "start the capture after it"
    compiles = any(_COMPILER.search(each.host_activity or "") for each in evidence) or any(
        INDUCTOR_KERNEL.match(kernel.name) for kernel in document.kernels
    )
    remedy = (
        "TORCH_LOGS=recompiles says why"
        if compiles
        else "look for a kernel or graph that is built anew, as for each new shape"
    )
    stalled = sum(step.points.get("idle.compile", 0) > 0 for step in document.by_step)
    if stalled > max(2, len(document.by_step) / 2):
        return f"It recurs, in {stalled} of {len(document.by_step)} steps: {remedy}."
    return f"If this is warm-up, {skip}. If it recurs, {remedy}."


def _sync_fix(evidence: list[IdleEvidence]) -> str:
    points: Counter[str] = Counter()
    for each in evidence:
        points.update(each.sync_points)
    (main, most), *rest = points.most_common()
    others = [_OTHER_SYNCS[why] for why, each in rest if why in _OTHER_SYNCS and each >= most / 10]
    also = f" The gain needs its {' and '.join(others)} gone too."
    return _SYNC_FIXES[main] + also * bool(others)


def _host_fix(row: str, activity: str, document: Document) -> str:
    if row == "idle.host_code":
        return _long_gaps_fix(activity, document)
    if any(gpu.launches_graphs for gpu in document.gpus):
        return "Some work already runs in graphs: capture the rest, or give each kernel more work."
    return (
        "Launch fewer, larger kernels: a larger batch on each GPU, or CUDA graphs "
        "(torch.compile(mode='reduce-overhead'))."
    ) + _reads_in_the_way(document)


def _long_gaps_fix(activity: str, document: Document) -> str:
    if activity in ("aten::copy_", "aten::to") and _uploads_pageable(document):
        return "A copy from pageable memory holds the host up: set pin_memory=True."
    layers = {each.operator for each in document.kernels if each.kind in ("gemm", "norm")}
    fix = "Move the host's work in these long gaps out of the loop, or to another thread."
    if activity in layers or _TRAINING_ITSELF.search(activity):
        fix = (
            "That is the training itself, so it cannot leave the loop, but CUDA graphs skip it. "
            "Rule out the profiler, garbage collection and a busy CPU, which stall it too."
        ) + _reads_in_the_way(document)
    elif _IN_A_PASS.search(activity):
        fix = (
            "That is inside the model's pass, so see what runs there. Only work that the pass does "
            "not need can move out of the loop, or to another thread."
        )
    return fix + _hidden_without_waits(document)


def _uploads_pageable(document: Document) -> bool:
    return any(each.kind == "h2d" and is_pageable(each.name) for each in document.kernels)


def _hidden_without_waits(document: Document) -> str:
    """A host that never waits runs ahead, and queued work then covers its own."""
    waits_ms = fmean(
        (gpu.host_blocked_ms or 0) - (gpu.host_queue_full_ms or 0) for gpu in document.gpus
    )
    # A wait for other ranks would only move to the GPU.
    spare_points = 100 * waits_ms / document.period_ms - document.points("comm")
    if spare_points < document.points("idle.host_code") / 2:
        return ""
    return (
        f" The host also waits {figure(waits_ms)} ms {per_period(document)}, as in .item() or a "
        "blocking copy. Without that, queued work could hide some or all of these gaps."
    )


def _reads_in_the_way(document: Document) -> str:
    sizing = (each.operator for each in document.kernels if each.operator in _SIZED_BY_DATA)
    if operator := min(sizing, default=None):
        return f" No graph can hold {operator}, whose result's size depends on the data."
    is_awaited = any(each.sync_points.get("read") for each in document.idle)
    reads = sum(each.calls_per_step for each in document.kernels if each.kind == "d2h")
    if reads > _LOGGING_READS and is_awaited:
        return (
            " No graph can hold a read from the GPU that the host waits for, and it makes "
            f"{reads:,.0f} reads {per_period(document)}."
        )
    return ""


def _loader_fix(host_activity: str, document: Document) -> str:
    if host_activity.startswith("[DALI]"):
        stage = "CPU" if host_activity.endswith("CPU") else "mixed or GPU"
        return f"DALI's {stage} stage is the limit: give it more threads, or less work a sample."
    if "SingleProcess" in host_activity:
        is_pinned = any("pin_memory" in str(each.key) for each in document.by_operator)
        pinning = ", and pin_memory=True" * (not is_pinned)
        return f"The DataLoader has no workers: set num_workers{pinning}."
    if "MultiProcessing" in host_activity:
        cause = "The loader's workers fall behind"
        if document.points("idle.data_loading") < _SHORT_POINTS and _uploads_pageable(document):
            cause = (
                "So short a wait may be only the receiving of batches, which pin_memory=True moves "
                "to another thread. If it remains, the workers fall behind"
            )
        return (
            f"{cause}: raise num_workers, set persistent_workers=True, or make each sample cheaper "
            "to read and decode."
        )
    fix = "Load ahead of the step: more DataLoader workers, or a GPU loader such as DALI."
    if _LOADING.search(host_activity):
        return fix
    covers = "No loader's range covers" if host_activity else "No range covers"
    return f"{fix} {covers} this wait, so rule out logging, saving, set-up or garbage collection."
