"""Small timelines whose answers can be worked out on paper."""

import json

from fixtures.timeline import Timeline

US = 1_000
MS = 1_000_000

GEMM = "nvjet_tst_128x256_64x4_1x2_h_bz_coopA_NNN"
FP8_GEMM = "nvjet_qqtst_128x128_128x6_2x1_v_bz_TNT"
FP32_GEMM = "ampere_sgemm_128x64_tn"
ADD = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>(int)"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
ALL_GATHER = "ncclDevKernel_AllGather_RING_LL"
UNKNOWN = "zq_7"


def one_gpu():
    timeline = Timeline()
    return timeline, timeline.process()


def prompt(process, name, start, end, **keywords):
    """A kernel that starts as its launch returns."""
    process.kernel(name, start, end, launch=(start - 5 * US, start), **keywords)


def marked_steps(durations_ms, name="step {}", first=0):
    """Back-to-back steps, each busy from 1 ms after its start to its end."""
    timeline, process = one_gpu()
    start = MS
    for number, duration in enumerate(durations_ms, first):
        end = start + duration * MS
        process.range(name.format(number), start, end)
        prompt(process, GEMM, start + MS, end)
        start = end
    return timeline, process


def edited(path, change):
    trace = json.loads(path.read_text())
    change(trace, [event for event in trace["traceEvents"] if "device" in event.get("args", {})])
    path.write_text(json.dumps(trace))
    return path


def codes(result):
    return set(result.warnings.code)


def ms(result, prefix):
    ledger = result.ledger
    return ledger.ms_per_step[(ledger.id + ".").str.startswith(prefix + ".")].sum()


def partly_in_embed(placed):
    """Ten kernels of 1 ms, of which the first `placed` are launched in the range `embed`."""
    timeline, process = one_gpu()
    process.range("embed", 0, placed * 10 * US)
    for index in range(10):
        launch = ((10 * index + 2) * US, (10 * index + 7) * US)
        process.kernel(ADD, (index + 1) * MS, (index + 2) * MS, launch=launch)
    return timeline


def gap_of_8_ms():
    """The GPU stops at 2 ms, and the next launch returns at 10 ms."""
    timeline, process = one_gpu()
    prompt(process, GEMM, MS, 2 * MS)
    prompt(process, GEMM, 10 * MS, 11 * MS)
    return timeline, process
