"""Real compiled training on the CPU, against torch's count of the same step with no checkpoint."""

import pytest

import traceutil
from fixtures.simulated_gpu import add_kernels

TOKENS, WIDTH = 24, 16


def plain(torch, model, batch):
    model(batch).sum().backward()


def with_a_head_outside_forward(torch, model, batch):
    with torch.profiler.record_function("DistributedDataParallel.forward"):
        hidden = model(batch)
    (hidden @ torch.ones(3 * WIDTH, 20 * WIDTH, requires_grad=True)).sum().backward()


def with_two_losses(torch, model, batch):
    hidden = model(batch)
    hidden.sum().backward(retain_graph=True)
    hidden.mean().backward()


def with_a_frozen_reference(torch, model, batch):
    with torch.no_grad():
        reference = model(batch)
    (model(batch) - reference).sum().backward()


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize(
    ("is_frozen", "train"),
    [
        (False, plain),
        (True, plain),
        (False, with_a_head_outside_forward),
        (False, with_two_losses),
        (False, with_a_frozen_reference),
    ],
)
def test_recomputed_gemms_are_not_the_models(torch, tmp_path, checkpoints, is_frozen, train):
    from torch.utils.checkpoint import checkpoint
    from torch.utils.flop_counter import FlopCounterMode

    torch.compiler.reset()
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
        train(torch, block, batch)
    compiled = torch.compile(model, backend="aot_eager")
    with torch._functorch.config.patch(donated_buffer=False):  # or no graph can be retained
        train(torch, compiled, batch)
    with torch.profiler.profile(record_shapes=True) as profiler:
        for step in range(2):
            with torch.profiler.record_function(f"step {step}"):
                train(torch, compiled, batch)
    profiler.export_chrome_trace(str(tmp_path / "cpu.json"))

    result = traceutil.attribute(add_kernels([tmp_path / "cpu.json"], tmp_path / "gpu"), steps="0:")
    assert result.to_dict()["flops"]["model"] == pytest.approx(2 * counter.get_total_flops())
    assert ("recompute_inferred" in set(result.warnings.code)) == checkpoints


def test_compiled_autograd_is_the_backward_pass(torch, tmp_path):
    weights = [torch.randn(WIDTH, WIDTH, requires_grad=True) for _ in range(2)]
    batch = torch.randn(TOKENS, WIDTH, requires_grad=True)

    def train():
        loss = ((batch @ weights[0]).tanh() @ weights[1]).sum()
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            loss.backward()

    for _ in range(2):  # the second has gradients to add to
        train()
    with torch.profiler.profile(record_shapes=True) as profiler:
        for step in range(2):
            with torch.profiler.record_function(f"step {step}"):
                train()
    profiler.export_chrome_trace(str(tmp_path / "cpu.json"))

    result = traceutil.attribute(add_kernels([tmp_path / "cpu.json"], tmp_path / "gpu"), steps="0:")
    phases = result.by("phase")
    gemms = phases.filter(regex="^(useful|matmul)").sum(axis=1) * phases.ms
    assert gemms["backward"] == pytest.approx(2 * gemms["forward"], rel=0.01)
