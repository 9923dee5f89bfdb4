"""traceutil sql: formats, errors, and what a query cannot do."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fixtures import names
from fixtures.kineto import write_kineto
from fixtures.timeline import Timeline
from traceutil import InputError
from traceutil.cli.app import app

HOSTILE = "=cmd|'\x1b[31m<b>[red]*x*"
DOCS = Path(__file__).parents[2] / "docs" / "sql.md"
ODD = r"""SELECT 1 AS a, 2 AS a, 3 AS a_1, -1.25 AS d, 'nan'::DOUBLE AS n, '\xff'::BLOB AS b,
    [1.5, 2] AS l, {k: 'v'} AS s, DATE '2020-01-02' AS t, NULL AS z, 9007199254740993 AS big"""


def succeeded(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def messages_of(*arguments):
    return " ".join(succeeded(*arguments).stderr.split())


def traceutil(*arguments):
    return succeeded(*arguments).stdout


@pytest.fixture
def trace(tmp_path):
    timeline = Timeline()
    process = timeline.process()
    process.kernel(names.GEMM, 10_000, 40_001, launch=(1_000, 2_000))
    process.kernel(HOSTILE, 50_000, 60_000, launch=(3_000, 4_000))
    return write_kineto(timeline, tmp_path)[0]


def test_odd_types_in_json(trace):
    assert json.loads(traceutil("sql", trace, ODD, "--format", "json")) == [
        {"a": 1, "a_2": 2, "a_1": 3, "d": -1.25, "n": None, "b": "\\xff", "l": [1.5, 2],
         "s": {"k": "v"}, "t": "2020-01-02", "z": None, "big": 2**53 + 1}
    ]  # fmt: skip


def test_odd_types_in_csv_and_markdown(trace):
    _, row = csv.reader(io.StringIO(traceutil("sql", trace, ODD, "--format", "csv")))
    assert "|".join(row) == r'1|2|3|-1.25|nan|\xff|[1.5, 2]|{"k": "v"}|2020-01-02||9007199254740993'
    assert "| NULL | 9007199254740993 |" in traceutil("sql", trace, ODD, "--format", "markdown")


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_names_stay_text(trace, form):
    query = 'SELECT name AS "=\x1b<i>" FROM activities WHERE duration_ns = 10000'
    text = traceutil("sql", trace, query, "--format", form)
    assert "\x1b" not in text
    match form:
        case "json":
            assert json.loads(text) == [{"=\x1b<i>": HOSTILE}]
        case "csv":
            assert [line[:2] for line in text.splitlines()] == ["'=", "'="]
        case "markdown":
            assert "<" not in text
            assert r"cmd\|" in text
        case "table":
            assert "[red]*x*" in text


def test_a_table_is_capped_visibly_and_csv_and_json_are_whole(trace, tmp_path):
    endless = "FROM range(1_000_000_000_000)"
    lines = traceutil("sql", trace, endless, "--max-rows", 2).splitlines()
    assert [line.strip() for line in lines[:4]] == ["range", "0", "1", ""]
    assert "first 2 rows" in lines[4]
    query, output = "FROM range(25000) ORDER BY range DESC", tmp_path / "out.json"
    expected = list(reversed(range(25000)))
    assert traceutil("sql", trace, query, "--format", "csv").splitlines() == [
        "range",
        *map(str, expected),
    ]
    traceutil("sql", trace, query, "--format", "json", "-o", output)
    assert [row["range"] for row in json.loads(output.read_text())] == expected


def test_no_rows(trace):
    assert json.loads(traceutil("sql", trace, "FROM collectives", "--format", "json")) == []
    assert "No rows." in traceutil("sql", trace, "FROM collectives")


def test_a_wide_result_gets_a_block_for_each_row(trace):
    text = traceutil("sql", trace, "FROM activities ORDER BY start_ns")
    assert re.findall(r"^duration_ns +(\d+)$", text, re.M) == ["30001", "10000"]


def test_pivots_macros_and_settings(trace):
    query = """CREATE MACRO twice(x) AS 2 * x;
        -- one column a GPU
        PIVOT (SELECT rank, peak_tflops FROM gpus) ON rank USING sum(twice(peak_tflops))"""
    text = traceutil("sql", trace, query, "--format", "json", "--peak-tflops", 100)
    assert json.loads(text) == [{"0": 200}]


def test_only_documented_views_are_in_sight(trace):
    shown = traceutil("sql", trace, "SHOW TABLES", "--format", "csv").split()[1:]
    documented = json.loads(traceutil("sql", "--views", "--format", "json"))
    assert sorted(shown) == sorted(view["name"] for view in documented)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEC 1", "syntax error"),
        ("", "must end with a query"),
        ("SELECT nope FROM steps", "nope"),
        ("FROM slice", "does not exist"),
        ("SELECT name::INTEGER FROM activities", "Conversion"),
        ("SELECT '\udcff'", "UTF-8"),
        ("COPY steps TO 'PATH'; SELECT 1", "COPY statements are not run"),
        ("/* from */ COPY (PIVOT steps ON step) TO 'PATH'", "statements are not run"),
        ("EXPLAIN ANALYZE COPY steps TO 'PATH'", "EXPLAIN statements are not run"),
        ("ATTACH 'PATH' AS x; SELECT 1", "ATTACH statements are not run"),
        ("SET enable_external_access = true; SELECT 1", "SET statements are not run"),
        ("FROM read_text('PATH')", "cannot read or write files"),
    ],
)
def test_a_bad_query_gets_a_short_message_and_changes_nothing(trace, query, message):
    before = trace.read_bytes()
    with pytest.raises(InputError, match=message) as error:
        traceutil("sql", trace, query.replace("PATH", str(trace)))
    assert len(str(error.value)) < 500
    assert trace.read_bytes() == before
    assert list(trace.parent.iterdir()) == [trace]


def test_output_is_never_an_input_nor_half_written(trace, tmp_path):
    with pytest.raises(InputError, match="is an input"):
        traceutil("sql", tmp_path, "SELECT 1", "-o", trace)
    output = tmp_path / "out.csv"
    output.write_text("earlier")
    failing = "SELECT if(range < 300000, range, error('late')) FROM range(300001)"
    with pytest.raises(InputError, match="late"):
        traceutil("sql", trace, failing, "--format", "csv", "-o", output)
    assert output.read_text() == "earlier"


def test_a_forgotten_trace_or_query_is_named(trace):
    with pytest.raises(InputError, match="Give a trace and a query"):
        traceutil("sql", trace)


@pytest.mark.parametrize("query", re.findall(r"```sql\n(.*?)```", DOCS.read_text(), re.S))
def test_the_examples_in_the_docs_find_rows(query):
    demo = Path(__file__).parents[2] / "src" / "traceutil" / "data" / "demo"
    assert json.loads(traceutil("sql", demo, query, "--format", "json"))


@pytest.mark.parametrize("comment", ["-- the answer", "--answer", "-- a=b\r"])
def test_a_query_may_open_with_a_comment(trace, comment):
    answer = traceutil("sql", trace, f"{comment}\nSELECT 6 * 7 AS n", "--format=json")
    assert json.loads(answer) == [{"n": 42}]
