"""A model's FLOPs, and MFU from a throughput, without a trace."""

from traceutil.errors import InputError
from traceutil.flops.model.count import model_flops_by_convention, with_model_defaults
from traceutil.flops.model.utilization import beyond_the_peak, check_against_peak, utilization
from traceutil.report.flops import CountedModel
from traceutil.settings.declared import Settings

_ONLY_FOR_TRACES = "flops-per-step is not used here, though it comes first with a trace."


def count_flops(
    settings: Settings, tokens_per_second: float | None, step_ms: float | None
) -> CountedModel:
    settings = with_model_defaults(settings)
    counts = model_flops_by_convention(settings)
    unused = (_ONLY_FOR_TRACES,) * bool(settings.flops_per_step)
    if not counts:
        nothing = "Nothing to count. Give --model, the model's dimensions or --params."
        raise InputError(" ".join([nothing, *unused]))
    run = utilization(settings, counts[0], tokens_per_second, step_ms)
    # The other conventions count work that never runs, and so may pass the peak.
    needed = next((count for count in counts if count.convention == "exact"), counts[0])
    of_peak = check_against_peak(run, needed) if run else ()
    beyond = beyond_the_peak(run, counts, needed) if run else ()
    return CountedModel(settings, counts, run, (*of_peak, *beyond, *unused))
