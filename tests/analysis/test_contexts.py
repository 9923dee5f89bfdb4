"""Every nanosecond gets the module, line and range of the code behind it."""

import random
from collections import Counter
from itertools import count

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.simulated_gpu import KERNEL_NS, add_kernels
from tests import helpers
from tests.analysis.helpers import ADD, GEMM, MS, US, one_gpu

VIEWS = ("module", "source", "range", "operator")
AUTOGRAD = 1
# What a range is recorded as, and the view and key that it gives.
RANGES = [
    ("python", "nn.Module: Linear_17", "module", "Linear"),
    ("python", "nn.Module: Block_0", "module", "Block"),
    ("python", "app/model.py(12): forward", "source", "app/model.py(12): forward"),
    ("python", "train.py(3): main", "source", "train.py(3): main"),
    ("python", "torch/nn/functional.py(9): linear", None, None),
    ("python", "/usr/lib/python3.12/contextlib.py(81): inner", None, None),
    ("python", "<built-in method mm of type object at 0x7f12>", None, None),
    ("annotation", "layer_3", "range", "layer_N"),
    ("annotation", "attention", "range", "attention"),
    ("annotation", "nccl:all_reduce", None, None),
    ("annotation", "## Call CompiledFxGraph f3kq7 ##", None, None),
]


class Program:
    """Calls that nest at random. It knows each kernel's stack, because it keeps one."""

    def __init__(self):
        self.timeline, self.process = one_gpu()
        self.host_ns, self.gpu_ns, self.numbers = MS, 10_000 * MS, count()
        self.process.kernel(GEMM, MS, self.gpu_ns, launch=(MS - US, MS))
        self.made, self.owned = [], Counter()

    def tick(self):
        self.host_ns += US
        return self.host_ns

    def launch(self, stack, ns=US, thread=0, sequence=None, backward=False):
        start = self.tick()
        self.process.kernel(
            ADD, self.gpu_ns, self.gpu_ns + ns, launch=(self.tick(), self.tick()), thread=thread
        )
        self.process.operator("aten::add", start, self.tick(), sequence=sequence, thread=thread)
        self.gpu_ns += ns
        for view, key in dict(stack).items():
            self.owned[view, key, backward] += ns

    def forward(self, rng, stack=(), depth=0):
        for _ in range(rng.randint(1, 3)):
            if depth < 6 and rng.random() < 0.7:
                kind, name, view, key = rng.choice(RANGES)
                start = self.tick()
                self.forward(rng, [*stack, (view, key)] if view else stack, depth + 1)
                self.process.range(name, start, self.tick(), kind=kind)
            else:
                self.made.append((next(self.numbers), stack))
                self.launch(stack, rng.randint(1, 99) * US, sequence=self.made[-1][0])

    def node(self, sequence, stack, ns=US):
        start = self.tick()
        self.launch(stack, ns, AUTOGRAD, backward=True)
        wrapper = "autograd::engine::evaluate_function: AddBackward0"
        self.process.operator(
            "AddBackward0", start + 1, self.tick(), sequence=sequence, thread=AUTOGRAD
        )
        self.process.operator(wrapper, start, self.tick(), thread=AUTOGRAD)

    def backward(self, rng):
        while self.made:
            self.node(*self.made.pop(), rng.randint(1, 99) * US)


def named(result, view):
    """Forward and backward nanoseconds by key."""
    parts = result.by(view).drop(f"(no {view})", errors="ignore")
    return {
        key: (round((p.ms - p.backward_ms) * MS), round(p.backward_ms * MS))
        for key, p in parts.iterrows()
    }


@pytest.mark.parametrize("seed", range(6))
def test_every_view_agrees_with_a_naive_walk(analyse, seed):
    rng, program = random.Random(seed), Program()
    for _ in range(3):
        program.numbers = count()  # reused
        for _ in range(4):
            program.forward(rng)
        program.backward(rng)
    result = analyse(program.timeline, num_steps=1)
    for view in VIEWS:
        assert result.by(view).ms.sum() == pytest.approx(result.step_ms)
    for view in VIEWS[:3]:
        keys = {key for each, key, _ in program.owned if each == view}
        assert keys
        assert named(result, view) == {
            key: (program.owned[view, key, False], program.owned[view, key, True]) for key in keys
        }


def around(program, name, kind="python", thread=0, **launch):
    start = program.tick()
    program.launch([], thread=thread, **launch)
    program.process.range(name, start, program.tick(), kind=kind, thread=thread)


def test_nsys_module_ranges_reach_the_backward_pass(analyse):
    program = Program()
    start = program.tick()
    around(program, "Net.layers.0.fc", "annotation", sequence=5)
    program.process.range("Net", start + 1, program.tick())
    program.process.range("Forward", start, program.tick())
    program.node(5, [], 3 * US)
    assert named(analyse(program.timeline, "nsys"), "module") == {"Net.layers.N.fc": (US, 3 * US)}


def test_a_module_runs_between_fsdps_hooks(analyse, profiler):
    program = Program()
    program.process.range("FSDP::pre_forward (layers.2)", program.tick(), program.tick())
    program.launch([], 7 * US)
    program.process.range("FSDP::post_forward (layers.2)", program.tick(), program.tick())
    program.launch([])
    assert named(analyse(program.timeline, profiler), "module") == {"layers.N": (7 * US, 0)}


def test_recomputation_keeps_its_modules_and_lends_no_number(analyse):
    program = Program()
    around(program, "nn.Module: Head_0", sequence=1)
    start = program.tick()
    around(program, "nn.Module: Again_0", thread=AUTOGRAD, sequence=1, ns=5 * US)
    wrapper = "autograd::engine::evaluate_function: MmBackward0"
    program.process.operator(wrapper, start, program.tick(), sequence=9, thread=AUTOGRAD)
    program.node(1, [], 3 * US)
    assert named(analyse(program.timeline), "module") == {
        "Head": (US, 3 * US),
        "Again": (0, 5 * US),
    }


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_range_around_a_checkpoint_gets_its_gradients(torch, tmp_path, is_reentrant):
    from torch.utils.checkpoint import checkpoint

    weight, batch = (torch.randn(8, 8, requires_grad=True) for _ in range(2))
    with torch.profiler.profile() as profiler:
        with torch.profiler.record_function("block"):
            hidden = checkpoint(lambda x: (x @ weight).tanh(), batch, use_reentrant=is_reentrant)
        (hidden @ weight).sum().backward()
    profiler.export_chrome_trace(str(tmp_path / "cpu.json"))
    result = traceutil.attribute(add_kernels([tmp_path / "cpu.json"], tmp_path / "gpu"))
    block = result.by("range").loc["block"]
    gemms = block.filter(like="matmul").sum() / 100 * block.ms * MS / KERNEL_NS
    assert gemms == pytest.approx(4)  # forward twice, and two gradients


def test_a_number_that_two_threads_use_links_nothing(analyse):
    program = Program()
    around(program, "nn.Module: One_0", sequence=1)
    around(program, "nn.Module: Other_0", thread=4, sequence=1)
    program.node(1, [])
    assert named(analyse(program.timeline), "module") == {"One": (US, 0), "Other": (US, 0)}


def test_autograd_inherits_the_range_that_called_backward(analyse, profiler):
    program = Program()
    start = program.tick()
    program.process.kernel(
        GEMM, program.gpu_ns, program.gpu_ns + US, launch=(start + 1, start + 9), thread=AUTOGRAD
    )
    program.process.range("gradients", start, program.tick())
    assert sum(named(analyse(program.timeline, profiler), "range")["gradients"]) == US


def test_crossing_and_unclosed_ranges_claim_nothing_wrongly(analyse, profiler):
    program = Program()
    marks = []
    for ns in 1, 2, 4, 8, 16:
        marks.append(program.tick())
        program.launch([], ns * US)
    program.process.range("first", marks[0], marks[2])
    program.process.range("second", marks[1], marks[3])
    program.process.range("unclosed", marks[2] + 1, program.gpu_ns)
    found = named(analyse(program.timeline, profiler), "range")
    assert found == {"first": (US, 0), "second": (6 * US, 0)}


def test_deep_stacks_give_a_bounded_result(analyse):
    program, starts = Program(), []
    for _ in range(3000):
        starts.append(program.tick())
        program.launch([])
    for line, start in reversed(list(enumerate(starts))):
        program.process.range(f"a.py({line}): f", start, program.tick(), kind="python")
    parts = analyse(program.timeline).by("source")
    assert (len(parts), parts.ms["(smaller ones)"]) == (102, pytest.approx(2.9))


def test_idle_time_has_the_hosts_context_while_it_lasts(analyse):
    timeline, process = one_gpu()
    process.kernel(GEMM, MS, 2 * MS, launch=(0, US))
    process.range("log", MS, 5 * MS)
    process.range("plot", 5 * MS, 7 * MS)
    process.kernel(GEMM, 10 * MS, 11 * MS, launch=(9 * MS, 10 * MS))
    assert dict(analyse(timeline).by("range").ms) == {"(no range)": 5, "log": 3, "plot": 2}


def two_modules(attention_us):
    program = Program()
    start = program.tick()
    around(program, "nn.Module: Attention_0", ns=attention_us * US, sequence=1)
    around(program, "nn.Module: A;b\nc_0", ns=500 * US)
    program.process.range("model.py(7): forward", start, program.tick(), kind="python")
    program.node(1, [], 2 * attention_us * US)
    return program.timeline


def test_a_diff_names_the_module_that_changed(analyse):
    change = traceutil.diff(*(analyse(two_modules(us), num_steps=1) for us in (1000, 5000)))
    assert change.by("module").delta_ms["Attention"] == pytest.approx(12)
    assert "Attention got 12.0 ms slower: forward +4.00, backward +8.00." in change.render()
    assert change.by("range").empty


def test_folded_stacks(tmp_path):
    [trace] = write_kineto(two_modules(1000), tmp_path)
    assert helpers.traceutil("export", trace, "-o", tmp_path / "step.folded").returncode == 0
    kernel = "aten::add;vectorized_elementwise_kernel<CUDAFunctor_add>"
    assert (tmp_path / "step.folded").read_text().splitlines()[:3] == [
        f"backward;model.py(7): forward;Attention;{kernel} 2000000",
        f"forward;model.py(7): forward;A,b\ufffdc;{kernel} 500000",
        f"forward;model.py(7): forward;Attention;{kernel} 1000000",
    ]


def test_folded_stacks_start_with_the_phases_that_were_asked_for(tmp_path):
    timeline, process = one_gpu()
    for start, name in (MS, "attn(F)"), (3 * MS, "mlp(B)"):
        process.range(name, start - 9 * US, start + US)
        process.kernel(GEMM, start, start + MS, launch=(start - 5 * US, start))
    [trace], folded = write_kineto(timeline, tmp_path), tmp_path / "step.folded"
    helpers.traceutil("export", trace, "--phase-pattern", r"\([FB]\)", "-o", folded)
    assert {line.split(";")[0] for line in folded.read_text().splitlines()} == {"attn(F)", "mlp(B)"}


def test_a_diffs_page_has_the_view_that_was_asked_for(tmp_path):
    sides = [write_kineto(two_modules(us), tmp_path / str(us))[0] for us in (1000, 5000)]
    options = "--num-steps", "2", "--by", "operator", "--format", "html"
    page = helpers.traceutil("diff", *sides, *options).stdout
    assert "By operator" in page
    # The steps' bounds are unknown, so a lane is longer than a step.
    assert "its whole window" in page and "One step of each, by" not in page


def test_a_trace_that_lacks_a_view_says_how_to_get_it():
    assert "with_stack=True" in helpers.traceutil("demo", "--by", "source").stdout
