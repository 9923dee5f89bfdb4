"""Known answers on real traces, counted within the host times of their step markers."""

import pytest

from tests.flops.operator_store import loaded, rows_of


def steps(path, marker="ProfilerStep#%"):
    """The counted rows of each step that has any."""
    with loaded(path) as con:
        markers = con.execute(
            "SELECT DISTINCT start_ns, end_ns FROM host_range JOIN label USING (name_id) "
            "WHERE text LIKE ?",
            [marker],
        ).fetchall()
        rows = rows_of(con)
    found = [[row for row in rows if start <= row.start_ns < end] for start, end in markers]
    assert any(found)
    return list(filter(None, found))


def gflop(rows):
    return sum(row.flops for row in rows) / 1e9


def test_nvtx_shapes_of_a_language_model(traces):
    (step,) = steps(traces / "nsys/cs336_small_a100_shapes.sqlite", marker="profile")
    assert sum(row.flops for row in step) == 1_601_905_360_896
    assert {(row.recomputed, row.caveat, row.precision) for row in step} == {(False, None, None)}


def test_qwen_with_causal_attention(traces):
    (step,) = steps(traces / "torch/qwen05b_h100_forward.json.gz")
    assert round(gflop(row for row in step if row.family == "gemm")) == 5515
    assert round(gflop(row for row in step if row.family == "attention")) == 246


@pytest.mark.parametrize("name", ["resnet50_v100_workers0_2021", "resnet50_bare_array_2020"])
def test_resnet_without_scalars(traces, name):
    for step in steps(traces / f"torch/{name}.json.gz"):
        assert round(gflop(step), 1) == 777.6
        assert {(row.recomputed, row.caveat) for row in step} == {(False, None)}


def test_resnet_with_checkpointing(traces):
    for step in steps(traces / "torch/resnet_mi300_checkpointing.json.gz"):
        assert round(gflop(step), 1) == 140.4
        assert round(gflop(row for row in step if row.recomputed), 1) == 33.9


@pytest.mark.parametrize("name", ["8rank/rank0", "overlap_before", "overlap_after"])
def test_nanogpt_is_mostly_covered_and_no_operator_beats_the_peak(traces, name):
    """Of library GEMM and main attention kernels: not tails, nor the run's own Triton kernels."""
    with loaded(traces / f"torch/nanogpt_h100_{name}.json.gz") as con:
        kernels = con.execute("""
            SELECT sum(kernel.end_ns - kernel.start_ns), flops, precision, caveat, recomputed
            FROM activity AS kernel
            JOIN label USING (name_id)
            JOIN host_call AS launch USING (process_id, correlation)
            LEFT JOIN counted_range AS op
                ON op.thread = launch.thread AND launch.start_ns BETWEEN op.start_ns AND op.end_ns
            LEFT JOIN operator_cost USING (cost_id)
            WHERE regexp_matches(text, 'nvjet|gemm|gemv|FlashAttn(Fwd|Bwd)Sm90')
            GROUP BY op.start_ns, flops, precision, caveat, recomputed
        """).fetchall()
    exact = [(ns, flops, kind) for ns, flops, kind, caveat, _ in kernels if flops and not caveat]
    assert sum(row[0] for row in exact) >= 0.84 * sum(row[0] for row in kernels)
    # The H100 SXM's dense peaks, in FLOPs a nanosecond.
    peaks = {"bf16": 989_400, "fp8": 1_978_900}
    assert all(flops / ns < peaks[kind] for ns, flops, kind in exact)
    assert not any(recomputed for *_, recomputed in kernels)
