from tests.queries.helpers import rows, run, table


def test_a_gap_is_the_hosts_until_the_next_launch_returns(con):
    table(con, "step", "gpu_id start_ns end_ns \n 1 0 1000000")
    table(
        con,
        "slice",
        """
        activity_id busy_until_ns start_ns end_ns call_end_ns
        1           0             0        100000 0
        2           100000        101000   200000 50000
        3           200000        300000   400000 290000
        4           400000        500000   600000 350000
        5           600000        700000   800000 -
        """,
    )
    con.execute("""
        CREATE OR REPLACE TABLE slice AS
        SELECT *, 1 AS gpu_id, 0 AS process_id, 0 AS slot_start_ns, 'kernel' AS kind, 0 AS bytes,
            0 AS class_id,
            'other'::step_phase AS phase, 0 AS thread, 0 AS operator_range_id
        FROM slice
    """)
    con.execute("CREATE TABLE gpu_turn (process_id BIGINT, start_ns BIGINT, gpu_id BIGINT)")
    run(con, "rank/gaps")
    assert rows(con, "SELECT start_ns, late_until_ns, end_ns, activity_id FROM gap") == [
        (200_000, 290_000, 300_000, 3),
        (400_000, 400_000, 500_000, 4),
        (600_000, 600_000, 700_000, 5),
        (800_000, 1_000_000, 1_000_000, None),
    ]
