import csv
import json

import pytest
import typer
from typer.testing import CliRunner

from traceutil import InputError
from traceutil.cli.flops import flops

LLAMA = "--model llama3-8b --seq-len 8k"
# A published run of that model, and its MFU under each convention.
RUN = f"{LLAMA} --tokens-per-second 6,667 --gpus 1 --peak-tflops 989.4"
MFU = {"exact": 34.7, "palm": 39.0, "megatron": 34.7, "6n": 32.5}


def run(arguments):
    app = typer.Typer()
    app.command()(flops)
    result = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def test_json_without_a_throughput():
    document = json.loads(run(f"{LLAMA} --convention palm --format json").stdout)
    assert (document["schema_version"], document["convention"]) == (1, "palm")
    assert (
        document["flops_per_token"]
        == sum(document["components"].values())
        == 6 * 7_504_658_432 + 12 * 32 * 4096 * 8192
    )
    assert document["mfu"] is document["flops_per_step"] is None


def test_csv_has_a_row_for_each_convention():
    rows = csv.DictReader(run(f"{RUN} --format csv").stdout.splitlines())
    assert {row["convention"]: round(float(row["mfu"]), 1) for row in rows} == MFU


def test_the_table_fits_80_columns_and_shows_hfu(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = run(f"{RUN} --global-batch 128 --recompute full --pp 16").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert next(line for line in lines if line.startswith("palm")).split()[-2:] == [
        "39.0%",
        "51.3%",
    ]


def test_markdown_to_a_file(tmp_path):
    assert not run(f"{RUN} --format markdown -o {tmp_path / 'out.md'}").stdout
    assert "| 39.0% |" in (tmp_path / "out.md").read_text(encoding="utf-8")


def test_the_settings_file_is_never_overwritten(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("params = '7B'")
    with pytest.raises(InputError, match="is an input"):
        run(f"--config {config} -o {config}")
    assert config.read_text() == "params = '7B'"


def test_a_step_time_and_a_gpus_name():
    nanogpt = "--model gpt2 --seq-len 1k --global-batch 100 --step-ms 755 --gpus 1 --gpu a100"
    document = json.loads(run(f"{nanogpt} --convention palm --format json").stdout)
    assert document["mfu"] == pytest.approx(37.14, abs=0.01)


def test_no_peak_is_guessed():
    result = run(f"{LLAMA} --tokens-per-second 6667 --gpus 1 --format json")
    assert json.loads(result.stdout)["mfu"] is None
    assert "--peak-tflops" in result.stderr


def test_a_convention_that_passes_the_peak_says_why():
    # A window of 4,096 keys leaves a few percent of the scores that palm counts.
    long = "--model mistral-7b-v0.1 --seq-len 128k --tokens-per-second 7000 --gpus 1 --gpu H100"
    notes = json.loads(run(f"{long} --peak-tflops 989 --format json").stdout)["notes"]
    assert any("passes 100% under palm and megatron" in note for note in notes)
    assert not json.loads(run(f"{RUN} --format json").stdout)["notes"]


def test_an_fp8_run_may_pass_the_bf16_peak():
    nemo = "--model llama3.1-405b --seq-len 8k --tokens-per-second 268288 --gpus 256 --gpu GB300"
    result = run(f"{nemo} --format json")
    assert json.loads(result.stdout)["mfu"] > 100
    assert "FP8" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--seq-len 8k", "Nothing to count"),
        (f"{LLAMA} --step-ms 100 --gpus 8", "--global-batch"),
        (f"{LLAMA} --tokens-per-second 50k --gpu h200", "--gpus"),
        (f"{LLAMA} --tokens-per-second 500k --gpus 1 --gpu h200", "above the bf16 peak"),
        (f"{RUN} --step-ms 100", "not both"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        run(arguments)


def test_what_a_settings_file_changes_or_cannot_change_is_said(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("vocab = 50304\npeak-tflops = 312\nflops-per-step = '15T'\n")
    done = run(f"{LLAMA} --config {config} --gpu H100 --gpus 1 --tokens-per-second 5000")
    assert done.stdout.startswith("llama3-8b with --vocab 50304 ·")
    warnings = " ".join(done.stderr.split())
    assert "--peak-tflops is 32% of the H100 SXM's" in warnings
    assert "flops-per-step is not used here" in warnings


def test_the_key_for_a_step_time_is_named(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("step-ms = 100\n")
    with pytest.raises(InputError, match="Did you mean logged_step_ms"):
        run(f"{LLAMA} --config {config}")
