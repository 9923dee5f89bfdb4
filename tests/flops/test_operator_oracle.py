"""The shape counter against torch.utils.flop_counter, on real captures made on the CPU."""

import json
from functools import partial

import pytest

from tests.flops.operator_store import T, count_cpu_capture, counted, op


@pytest.fixture(scope="module")
def torch(torch):
    import torch.utils.checkpoint
    import torch.utils.flop_counter

    return torch


@pytest.fixture
def ours(torch, tmp_path):
    def count(work):
        """All FLOPs, and the recomputed ones."""
        with torch.profiler.profile(record_shapes=True) as profiler:
            work()
        profiler.export_chrome_trace(str(tmp_path / "cpu.json"))
        events = json.loads((tmp_path / "cpu.json").read_text())["traceEvents"]
        rows = count_cpu_capture(events, tmp_path)
        assert {row.caveat for row in rows} == {None}
        return sum(row.flops for row in rows), sum(row.flops for row in rows if row.recomputed)

    return count


@pytest.fixture
def theirs(torch):
    def count(work):
        with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
            work()
        assert counter.get_total_flops() > 0
        return counter.get_total_flops()

    return count


@pytest.fixture
def block(torch):
    """Modules, bare products, a frozen product, and a function with its own backward."""

    class Project(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return torch.nn.functional.linear(x, weight)

        @staticmethod
        def backward(ctx, gradient):
            x, weight = ctx.saved_tensors
            return torch.nn.functional.linear(gradient, weight.t()), gradient.t() @ x

    conv, linear = torch.nn.Conv1d(6, 6, 3, padding=1), torch.nn.Linear(8, 8)
    weight, frozen = torch.randn(8, 8, requires_grad=True), torch.randn(8, 8)

    def run(x):
        x = linear(conv(x)).tanh()
        x = torch.bmm(torch.baddbmm(x[..., :6], x, x.mT).softmax(-1), x).flatten(0, 1)
        x = Project.apply(torch.mm(x, frozen @ frozen), weight)
        return x.view(2, 6, 8).sin()

    return run


@pytest.fixture
def x(torch):
    return torch.randn(2, 6, 8, requires_grad=True)


def test_plain_training(ours, theirs, block, x):
    def work():
        block(block(x)).sum().backward()

    assert ours(work) == (theirs(work), 0)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(torch, ours, theirs, block, x, reentrant):
    saved = partial(torch.utils.checkpoint.checkpoint, block, use_reentrant=reentrant)

    def work():
        block(saved(saved(x))).sum().backward()

    assert ours(work) == (theirs(work), 2 * theirs(lambda: block(x)))


def test_double_backward_is_not_recomputation(torch, ours, theirs, block, x):
    def work():
        data = x.clone()  # torch's counter cannot differentiate with respect to a leaf
        (gradient,) = torch.autograd.grad(block(data).sum(), data, create_graph=True)
        gradient.square().sum().backward()

    assert ours(work) == (theirs(work), 0)


def test_autocast_counts_once(torch, ours, theirs):
    a, b = torch.randn(4, 8, requires_grad=True), torch.randn(8, 5)

    def work():
        with torch.autocast("cpu"):
            torch.mm(a, b).sum().backward()

    assert ours(work) == (theirs(work), 0)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("Conv1d", {"stride": 2}),
        ("Conv2d", {"stride": (2, 1), "padding": 2, "dilation": 2}),
        ("Conv3d", {"padding": 1}),
        ("ConvTranspose2d", {"stride": 2, "padding": 1, "output_padding": 1}),
        ("Conv2d", {"groups": 2}),
        ("ConvTranspose1d", {"groups": 2, "stride": 3}),
    ],
)
@pytest.mark.parametrize("first_layer", [True, False])
def test_convolutions(torch, ours, theirs, module, options, first_layer):
    conv = getattr(torch.nn, module)(4, 6, 3, **options)
    data = torch.randn(2, 4, *[7] * int(module[-2]), requires_grad=not first_layer)

    def work():
        conv(data).sum().backward()

    # torch overcounts the weight gradient of a grouped convolution, so only its forward is used.
    passes = 2 if first_layer else 3
    expected = passes * theirs(lambda: conv(data)) if "groups" in options else theirs(work)
    assert ours(work) == (expected, 0)


@pytest.mark.parametrize("causal", [False, True])
def test_fused_attention_with_grouped_queries(torch, ours, theirs, causal):
    query, key, value = (torch.randn(2, heads, 16, 8, requires_grad=True) for heads in (4, 2, 2))
    attend = torch.nn.functional.scaled_dot_product_attention

    def work():
        attend(query, key, value, is_causal=causal, enable_gqa=True).sum().backward()

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        unfused = theirs(work)
        assert ours(work) == (unfused, 0)
    # Fused, a seventh product recomputes the scores.
    assert ours(work) == (unfused * 7 / 6 / (2 if causal else 1), 0)


@pytest.mark.parametrize(
    ("cell", "mode", "options"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {"bidirectional": True}),
        ("LSTM", 2, {}),
        ("LSTM", 2, {"proj_size": 4, "bidirectional": True}),
    ],
)
@pytest.mark.parametrize("library", ["_cudnn_rnn", "miopen_rnn"])
@pytest.mark.parametrize("trains", [True, False])
def test_recurrent_layers(torch, theirs, monkeypatch, cell, mode, options, library, trains):
    """A GPU's call, laid out by its schema, against the same layers run product by product."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    if library == "miopen_rnn":
        options = {key: value for key, value in options.items() if key != "proj_size"}
    layers = getattr(torch.nn, cell)(6, 10, 3, **options).requires_grad_(trains)
    data = torch.randn(7, 2, 6, requires_grad=True)
    depth = 3 * (1 + layers.bidirectional)
    hidden, memory = (
        torch.zeros(depth, 2, size, requires_grad=True) for size in (layers.proj_size or 10, 10)
    )
    state = (hidden, memory) if cell == "LSTM" else hidden
    values = {
        "input": T(7, 2, 6),
        "mode": mode,
        "hidden_size": 10,
        "proj_size": layers.proj_size,
        "num_layers": 3,
        "batch_first": False,
        "train": True,
        "bidirectional": layers.bidirectional,
        "output_mask": [True, True, True, trains],
    }

    def call(name):
        schema = getattr(torch.ops.aten, name).default._schema
        return op(f"aten::{name}", *(values.get(each.name) for each in schema.arguments))

    forward, backward = counted(call(library), call(f"{library}_backward"))
    assert forward.flops == theirs(lambda: layers(data, state))
    whole = theirs(lambda: layers(data, state)[0].sum().backward())
    assert forward.flops + backward.flops == whole
