from traceutil.db import sql


def test_a_large_count_loses_none_of_its_small_parts():
    """Kernels share an operator's FLOPs, so the parts need not be whole."""
    with sql.database(threads=1) as con:
        con.execute("CREATE TABLE grouped_collective (parallelism VARCHAR)")
        con.execute("CREATE TABLE gpu AS SELECT 1001 AS window_ns")
        con.execute("""
            CREATE TABLE kernel_work AS
            SELECT if(range = 0, 2 ** 52, 0.25) AS flops, flops AS model_flops,
                flops AS bounded_model_flops, 0 AS repeated_flops, 0 AS repeated_share,
                1 AS owned_ns, true AS is_counted, true AS is_matmul, false AS is_tail,
                false AS is_overestimated, 'gemm' AS kind, '' AS short_name, NULL::TEXT AS caveat
            FROM range(1001)
        """)
        [totals] = sql.fetch(con, "job/shape_totals", dict)
    assert [totals[key] for key in ("executed", "model", "bounded")] == [2**52 + 250] * 3
