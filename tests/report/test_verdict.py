"""The first screen: the verdict and the plan."""

import re

import pytest
from msgspec.structs import replace

from fixtures.kineto import write_kineto
from tests.analysis.helpers import marked_steps
from tests.report.helpers import chart_data, document_of
from traceutil.report.html.attribution import attribution_html
from traceutil.report.html.plan import plan
from traceutil.report.html.verdict import largest_loss
from traceutil.results.document import LedgerRow, Logged, PlanStep

# The colours in which an MFU is written or drawn.
MFU_COLOURS = """() => [
    ...[...document.querySelectorAll("h1, #plan h2, .plan .number")].map((each) => [each, "color"]),
    ...[...document.querySelectorAll(".plan rect, .ledger [fill*=useful], path[fill*=useful]")]
        .map((each) => [each, "fill"]),
].map(([each, key]) => getComputedStyle(each)[key].match(/\\d+/g).slice(0, 3).map(Number))"""


def bottom(page, selector):
    return page.locator(selector).evaluate("(e) => e.getBoundingClientRect().bottom + scrollY")


def test_the_verdict_and_the_plan_are_on_the_first_screen(demo_page):
    assert demo_page.viewport_size == {"width": 1280, "height": 720}
    assert demo_page.locator("h1").inner_text() == "Model FLOPs utilisation (MFU) is 42.0%"
    # One rank of two waits 32 ms of 179 for its loader, and the other waits for it.
    loss, fix = (demo_page.locator(part).inner_text() for part in ("#largest-loss", "#first-fix"))
    assert "waiting for data" in loss
    assert "16.0 of 179 ms" in loss
    assert "179 → 147 ms" in fix
    assert "num_workers" in fix
    steps = demo_page.locator(".plan li").all_inner_texts()
    today, fixed = (float(text.split()[-1].rstrip("%")) for text in steps[:2])
    assert (today, fixed) == (42.0, pytest.approx(42.0 * 178.7 / (178.7 - 32), abs=0.11))
    assert steps[-1].split()[-1] in demo_page.locator("#plan h2").inner_text()
    assert bottom(demo_page, "header") < bottom(demo_page, ".plan") <= 720


def test_a_long_verdict_fits_too(nanogpt_page):
    assert "at least" in nanogpt_page.locator("h1").inner_text()
    assert bottom(nanogpt_page, ".plan li >> nth=1") <= 720


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_mfu_is_not_green(demo_page, scheme):
    demo_page.emulate_media(color_scheme=scheme)
    colours = demo_page.evaluate(MFU_COLOURS)
    assert len(colours) > 10
    assert [each for each in colours if each[1] > max(each[0], each[2])] == []


def test_deepseeks_headline_agrees_with_its_figures(opened, traces):
    document = document_of(traces / "torch/deepseek_v3_moe_h800_fp8.json.gz")
    with opened(attribution_html(document), java_script_enabled=False) as page:
        text = page.locator("main").inner_text()
        assert int(re.search(r"hides (\d+)% of communication", text)[1]) >= 95
        assert "not hidden" not in text
        assert "ommunication" not in page.locator("#largest-loss").inner_text()
        # Its matmuls have no count, and are most of the time.
        assert page.locator("h1").inner_text().endswith("unknown")
        assert (
            "Unknown. Matmuls (not split, so partly useful), 71 points"
            in page.locator("header").inner_text()
        )


@pytest.mark.parametrize(
    ("mfu", "rows", "heading", "title"),
    [
        (30, {"idle.gc": 40, "copy.h2d": 30}, "Largest loss", "garbage collection"),
        (50, {"matmul.sustained": 40, "copy.h2d": 10}, "Largest loss within reach", "to device"),
        (None, {"matmul.unsplit": 90, "idle.gc": 10}, "Largest known loss", "garbage collection"),
        (30, {"idle.gc": 30, "copy.h2d": 20, "copy.d2h": 20}, "Largest single loss", "collection"),
    ],
)
def test_the_largest_loss_claims_no_more_than_is_known(demo, mfu, rows, heading, title):
    ledger = [LedgerRow(row, points, points, "measured") for row, points in rows.items()]
    loss = largest_loss(replace(demo, mfu=mfu, ledger=ledger))
    assert loss.heading == heading
    assert loss.title.endswith(title)


def test_a_logged_step_is_told_from_the_traced_one(demo):
    logged = replace(demo, logged=Logged(150, 29, 50), replay=replace(demo.replay, step_ms=150))
    assert largest_loss(logged).heading.endswith("as traced")
    assert plan(logged).stages[0].title == "Today, without the profiler"
    assert plan(logged).heading.startswith("The plan, without the profiler")
    said = "That is from the run without the profiler, whose MFU"
    assert said in attribution_html(logged) and said not in attribution_html(demo)


def test_what_may_be_a_graphs_work_is_not_the_largest_loss(traces):
    loss = largest_loss(document_of(traces / "torch/pipelined_a100_rank_of_16.json.gz"))
    assert loss.heading == "Largest known loss"
    assert "queued" not in loss.title


def test_an_inferred_row_says_so_in_the_verdict_and_the_charts(demo):
    ledger = [replace(row, basis="inferred") for row in demo.ledger]
    page = attribution_html(replace(demo, ledger=ledger))
    label = "Idle: waiting for data (inferred)"
    assert f"<h3>{label}</h3>" in page
    assert label in [bar["label"] for bar in chart_data(page)["waterfall-chart"]["bars"]]
    assert label in [row["label"] for row in chart_data(page)["ranks-chart"]["rows"]]


def test_a_partial_count_is_a_bound_in_the_heat_map(nanogpt):
    rows = chart_data(attribution_html(nanogpt))["ranks-chart"]["rows"]
    assert rows[0]["label"] == "Useful model FLOPs (MFU), at least"


@pytest.mark.parametrize(
    ("steps_ms", "is_said"), [([20] * 4, True), ([20, 900], False), ([90, 20, 99, 20, 95], False)]
)
def test_only_even_steps_are_said_to_have_no_outlier(tmp_path, steps_ms, is_said):
    document = document_of(*write_kineto(marked_steps(steps_ms)[0], tmp_path))
    assert ("No step is an outlier" in attribution_html(document)) == is_said


def test_without_an_mfu_the_plan_is_in_milliseconds(demo):
    found = plan(
        replace(
            demo,
            replay=replace(demo.replay, step_ms=200, mfu=None),
            plan=[PlanStep(demo.findings[0].id, 150, None, "replay")],
        )
    )
    assert found.heading == "The plan, without the profiler: a step from 200 to 150 ms"
    assert [(each.before, each.after) for each in found.stages] == [(100, 100), (100, 75)]


@pytest.mark.parametrize("has_replay", [True, False])
def test_an_empty_plan_is_left_out(demo, has_replay):
    bare = replace(demo, plan=[], replay=demo.replay if has_replay else None)
    assert 'id="plan"' not in attribution_html(bare)
    assert demo.findings[0].title in attribution_html(bare)
    assert "No fix was found" in attribution_html(replace(bare, findings=[]))
