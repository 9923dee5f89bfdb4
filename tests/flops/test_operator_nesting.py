"""Which ranges count, in cases that a capture on the CPU cannot show."""

from tests.flops.operator_store import T, counted, op, store

A, B = T(2, 3), T(3, 5)
ENGINE = "autograd::engine::evaluate_function: "


def test_a_trace_without_shapes_gets_empty_tables():
    with store() as con:
        for table in ("operator_cost", "counted_range", "operator_traffic"):
            assert con.table(table).fetchall() == []


def test_the_innermost_call_counts_even_when_times_are_equal():
    whole, shard = op("aten::mm", T(16, 3), B, at=(0, 9)), op("aten::mm", A, B, at=(0, 9))
    assert [row.flops for row in counted(whole, shard)] == [60]


def test_threads_and_processes_do_not_nest_in_each_other():
    rows = counted(
        op("aten::mm", A, B, at=(0, 9)),
        op("aten::mm", A, B, at=(1, 8), thread=2),
        op("aten::mm", A, B, at=(2, 7), process=1),
    )
    assert len(rows) == 3


def test_neighbours_that_rounding_overlaps_both_count():
    rows = counted(op("aten::mm", A, B, at=(0, 5)), op("aten::mm", A, B, at=(4, 9)))
    assert [(row.start_ns, row.end_ns) for row in rows] == [(0, 4), (4, 9)]


def test_forward_attention_in_a_compiled_backward_graph_is_recomputation():
    attention = ("aten::_scaled_dot_product_flash_attention", *[T(1, 2, 8, 4)] * 3, 0.0, True)
    rows = counted(
        op(*attention, at=(0, 5)),
        op("CompiledFunctionBackward", at=(10, 50), sequence=1),
        op(*attention, at=(11, 15)),
        op("aten::mm", A, B, at=(20, 25)),
    )
    assert [row.recomputed for row in rows] == [False, True, False]


def test_a_counted_backward_node_keeps_its_own_work_beside_recomputation():
    linear = ("_Linear", T(5, 3), A)
    rows = counted(
        op(*linear, at=(0, 5), sequence=1),
        op(f"{ENGINE}_LinearBackward", at=(9, 51), sequence=1, thread=2),
        op("_LinearBackward", T(2, 5), at=(10, 50), sequence=1, thread=2),
        op(*linear, at=(12, 20), sequence=1, thread=2),
        op("aten::empty", at=(22, 23), thread=2),
    )
    assert [(row.start_ns, row.end_ns, row.flops, row.recomputed) for row in rows] == [
        (0, 5, 60, False),
        (12, 20, 60, True),
        (20, 50, 120, False),
    ]


def test_a_function_called_by_a_gradient_is_not_recomputation_but_a_checkpointed_one_is():
    rows = counted(
        op("CustomBackward", at=(0, 20), sequence=1),
        op("GradientFunction", at=(1, 9), sequence=7),
        op("aten::mm", A, B, at=(2, 8)),
        op("aten::sum", A, at=(10, 15)),
        op("CheckpointFunctionBackward", at=(30, 60), sequence=0),
        op("CompiledFunction", at=(31, 39), sequence=8),
        op("aten::mm", A, B, at=(32, 38)),
        op("CompiledFunctionBackward", at=(40, 50), sequence=8),
        op("aten::mm", A, B, at=(42, 48)),
    )
    assert [row.recomputed for row in rows] == [False, True, False]


def test_a_function_that_also_computes_both_gradients_is_not_recomputation():
    rows = counted(
        op("Product", at=(0, 10), sequence=1),
        op("aten::mm", A, B, at=(2, 8)),
        op("LayerBackward", at=(20, 60), sequence=0),
        op("Product", at=(21, 30), sequence=2),
        op("aten::mm", A, B, at=(22, 28)),
        op("Product", at=(31, 40), sequence=3),
        op("aten::mm", A, B, at=(32, 38)),
        op("aten::sum", A, at=(45, 50)),
    )
    assert [row.recomputed for row in rows] == [False] * 3


def test_a_checkpointed_function_counts_though_the_capture_opens_in_backward():
    def backward(at):
        return (
            op("LayerBackward", at=(at, at + 30), sequence=0),
            op("Product", at=(at + 1, at + 10), sequence=at + 1),
            op("aten::mm", A, B, at=(at + 2, at + 8)),
            op("aten::mm", A, B, at=(at + 15, at + 20)),
        )

    forward = op("Product", at=(40, 50), sequence=40), op("aten::mm", A, B, at=(42, 48))
    rows = counted(*backward(0), *forward, *backward(60))
    assert [row.recomputed for row in rows] == [True, False, False, True, False]
