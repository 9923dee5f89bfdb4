from tests.queries.helpers import rows, run, table


def choose(con, first=None, stop=None):
    table(
        con,
        "screened_step",
        """
        gpu_id source  name number start_ns end_ns problem
        1      markers a    10     0        500    -
        1      markers b    11     500      600    -
        1      markers c    12     600      700    warmup
        1      markers d    13     700      800    -
        1      markers e    14     800      1300   -
        1      markers f    15     1300     1400   -
        1      markers g    16     1400     1500   incomplete
        """,
    )
    for column in "matmuls", "host_start_ns", "host_end_ns":
        con.execute(f"ALTER TABLE screened_step ADD COLUMN {column} BIGINT DEFAULT 6")
    con.execute("ALTER TABLE screened_step ADD COLUMN alternates BOOLEAN DEFAULT false")
    run(
        con,
        "rank/steps/window",
        late_gpus=[],
        held_up=[],
        late_until=[],
        numbered_from=[],
        first=first,
        stop=stop,
        selects=first is not None,
    )
    return dict(rows(con, "SELECT step, left_out FROM step_choice"))


def test_slow_steps_are_left_out_only_at_the_start(con):
    assert choose(con) == {
        **dict.fromkeys([11, 13, 14, 15]),
        10: "slow_start",
        12: "warmup",
        16: "incomplete",
    }


def test_a_selection_keeps_warm_up_but_not_damage(con):
    assert choose(con, first=12) == {
        **dict.fromkeys([12, 13, 14, 15]),
        10: "unselected",
        11: "unselected",
        16: "incomplete",
    }
