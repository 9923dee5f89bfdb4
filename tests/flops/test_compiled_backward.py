"""Real compiled training on the CPU, against torch's count of the same step with no checkpoint."""

import pytest

import traceutil
from fixtures.simulated_gpu import add_kernels

TOKENS, WIDTH = 24, 16


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_recomputed_gemms_are_not_the_models(torch, tmp_path, checkpoints, is_frozen):
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    sizes = [(WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 3 * WIDTH)]
    weights = [torch.randn(size, requires_grad=not is_frozen) for size in sizes]
    batch = torch.randn(TOKENS, WIDTH, requires_grad=True)

    def block(hidden):
        for weight in weights:
            hidden = (hidden @ weight).tanh()
        return hidden

    def model(hidden):
        return checkpoint(block, hidden, use_reentrant=False) if checkpoints else block(hidden)

    with FlopCounterMode(display=False) as counter:
        block(batch).sum().backward()
    compiled = torch.compile(model, backend="aot_eager")
    compiled(batch).sum().backward()
    with torch.profiler.profile(record_shapes=True) as profiler:
        for step in range(2):
            with torch.profiler.record_function(f"step {step}"):
                compiled(batch).sum().backward()
    profiler.export_chrome_trace(str(tmp_path / "cpu.json"))

    result = traceutil.attribute(add_kernels([tmp_path / "cpu.json"], tmp_path / "gpu"), steps="0:")
    assert result.to_dict()["flops"]["model"] == pytest.approx(2 * counter.get_total_flops())
    assert ("recompute_inferred" in set(result.warnings.code)) == checkpoints
