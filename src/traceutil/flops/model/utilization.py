"""MFU and HFU from a throughput or a step time, without a trace."""

from dataclasses import dataclass

from traceutil.errors import InputError
from traceutil.flops.model.count import ModelFlops
from traceutil.gpus.hardware import Hardware, choose_hardware
from traceutil.settings.declared import Settings


@dataclass(frozen=True)
class Utilization:
    tokens_per_second: float  # of the whole job
    gpus: int
    hardware: Hardware

    def tflops_per_gpu(self, flops_per_token: float) -> float:
        return flops_per_token * self.tokens_per_second / self.gpus / 1e12

    def percent(self, flops_per_token: float) -> float | None:
        peak = self.hardware.peak_tflops
        return 100 * self.tflops_per_gpu(flops_per_token) / peak if peak else None


def utilization(
    settings: Settings, count: ModelFlops, tokens_per_second: float | None, step_ms: float | None
) -> Utilization | None:
    """None if the run's speed is not given. The settings include the model's defaults."""
    hardware = choose_hardware(
        None, gpu=settings.gpu, precision=settings.precision, peak_tflops=settings.peak_tflops
    )
    if tokens_per_second and step_ms:
        raise InputError("Give --tokens-per-second or --step-ms, not both.")
    if not tokens_per_second:
        step_ms = step_ms or settings.logged_step_ms
        if not step_ms:
            return None
        if count.tokens_per_step is None:
            raise InputError("A step time needs --global-batch and --seq-len.")
        tokens_per_second = count.tokens_per_step / step_ms * 1000
    if settings.gpus is None:
        raise InputError("MFU needs --gpus. If the throughput is that of one GPU, give --gpus 1.")
    return Utilization(tokens_per_second, settings.gpus, hardware)


def check_against_peak(run: Utilization, count: ModelFlops) -> tuple[str, ...]:
    """Refuses a rate that the GPU cannot reach, and returns what else must be said of the peak."""
    hardware = run.hardware
    if hardware.peak_tflops is None:
        return (*hardware.notes, "MFU needs --gpu or --peak-tflops.")
    rate = run.tflops_per_gpu(count.hardware_per_token)
    if rate <= hardware.peak_tflops:
        return hardware.notes
    excess = (
        f"The {count.convention} count means {rate:,.0f} TFLOP/s a GPU, above the "
        f"{hardware.precision} peak of {hardware.peak_tflops:,g}."
    )
    if hardware.precision == "bf16" and rate <= hardware.peaks.get("fp8", 0):
        return (*hardware.notes, f"{excess} Only a run in FP8 or below can do that.")
    raise InputError(
        f"{excess} Likely causes: --gpus too low for a whole job's throughput or batch, a step "
        "time in seconds, the wrong GPU or --precision, or a forward-only run."
    )


def beyond_the_peak(
    run: Utilization, counts: list[ModelFlops], needed: ModelFlops
) -> tuple[str, ...]:
    """Says why other conventions pass 100% where the work that is needed does not."""
    above = [each.convention for each in counts if (run.percent(each.per_token) or 0) > 100]
    if not above or needed.convention in above:
        return ()
    return (
        f"MFU passes 100% under {' and '.join(above)}, which count{'s' * (len(above) == 1)} work "
        "that this run does not do. Go by exact.",
    )
