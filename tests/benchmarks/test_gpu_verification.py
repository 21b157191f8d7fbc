"""The logic of `make verify-gpu`, on a CPU at tiny sizes."""

import json
import sys
import time
from pathlib import Path

import pytest
import torch

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import agreement, operators, runner, tables, training
from pointmend import ops
from tests.training.cuda_graph.emulation import emulate_cuda_graphs

pytestmark = pytest.mark.slow

TINY = [
    "size=small",
    "model.input_points=32",
    "model.coarse_points=16",
    "data.complete_points=64",
    "data.target_points=64",
    "hardware.cpu_bfloat16=false",
]
TRAINING = [*TINY, "optim.batch_size=2"]


@pytest.fixture(scope="module")
def records():
    return [
        *agreement.check_agreement("pcn", "cpu", TINY),
        *training.check_training("pcn", "cpu", TRAINING, ["eager"], 12),
        *training.time_steps("pcn", "cpu", TRAINING, ["reference", "eager"], 6),
        *operators.time_operators("cpu", [(1, 40)]),
    ]


def test_checks_on_cpu_pass(records):
    checks = [record for record in records if "passed" in record]
    assert {record["section"] for record in checks} == {"agreement", "training", "operators"}
    assert all(record["passed"] for record in checks)
    float32, amp = (record["errors"]["gradient"] for record in records[:2])
    assert 0 < float32 < 1e-4 < amp


def test_check_agreement_with_wrong_gradient_fails(monkeypatch):
    compute_outputs = agreement.compute_outputs

    def simulate_faulty_device(module, batch, device, *arguments, **options):
        outputs = compute_outputs(module, batch, "cpu", *arguments, **options)
        return outputs if device == "cpu" else outputs._replace(gradient=1.1 * outputs.gradient)

    monkeypatch.setattr(agreement, "compute_outputs", simulate_faulty_device)
    record = next(agreement.check_agreement("pcn", "faulty", TINY))
    assert record["errors"]["gradient"] == pytest.approx(0.1, abs=1e-3)
    assert not record["passed"]


def test_check_agreement_with_zero_gradient_fails_despite_large_cpu_error(monkeypatch):
    def scale_gradient(module, batch, device, dtype=None, autocast_dtype=None):
        factor = 1.0 if dtype else {"cpu": 0.5, "faulty": 0.0}[device]
        return agreement.Outputs(torch.ones(1, 2, 3), torch.ones(()), torch.full((5,), factor))

    monkeypatch.setattr(agreement, "compute_outputs", scale_gradient)
    records = agreement.check_agreement("pcn", "faulty", TINY)
    assert [record["passed"] for record in records] == [False, False]


def test_cpu_random_numbers_are_equal_for_every_dtype():
    def draw_numbers(dtype):
        with agreement.CpuRandomNumbers():
            ones = torch.ones(20, dtype=dtype)
            draws = [torch.randn_like(ones), ones.clone().uniform_(), torch.rand(20, dtype=dtype)]
            return torch.stack([*draws, torch.dropout(ones, 0.5, True)])

    expected = draw_numbers(torch.float32)
    assert expected[:3].unique().numel() == 60
    assert torch.equal(draw_numbers(torch.float64), expected.double())


def test_check_training_captured_matches_eager_losses(records, monkeypatch):
    emulate_cuda_graphs(monkeypatch)
    (record,) = training.check_training("pcn", "cpu", TRAINING, ["captured"], 12)
    assert record["last_loss"] == pytest.approx(records[2]["last_loss"], rel=1e-3)


def test_check_training_without_progress_fails():
    (record,) = training.check_training("pcn", "cpu", [*TRAINING, "optim.lr=1e-12"], ["eager"], 6)
    assert not record["passed"]


def test_time_operators_with_wrong_result_fails(monkeypatch):
    monkeypatch.setattr(operators, "measure_seconds", lambda *_: 1.0)
    monkeypatch.setattr(ops, "chamfer", lambda a, b: torch.ones(1))
    records = operators.time_operators("cpu", [(1, 40)])
    assert [record["operator"] for record in records if not record["passed"]] == ["Chamfer"]


@pytest.mark.parametrize(
    ("ending", "timeout", "error"),
    [("", 60, None), ("raise KeyError(7)", 60, "exit status 1"), ("time.sleep(60)", 2, "timeout")],
)
def test_run_tasks_keeps_records_printed_before_failure(ending, timeout, error):
    code = f"""import time\nprint('log')\nprint('{{"section": "steps"}}', flush=True)\n{ending}"""
    commands = {"task": [sys.executable, "-S", "-c", code]}
    first, *errors = runner.run_tasks(commands, 1, time.monotonic() + timeout)
    assert first == {"section": "steps"}
    assert [record["error"] for record in errors] == ([error] if error else [])


def test_format_tables_gives_ratio_to_reference():
    step = {"section": "steps", "model": "pcn", "batch_size": 32, "kernel_count": 1200}
    records = [
        step | {"mode": "reference", "step_seconds": 0.06, "peak_bytes": 2e9},
        step | {"mode": "eager", "step_seconds": 0.02, "peak_bytes": 5e8},
    ]
    text = tables.format_tables({"machine": "a device", "seconds": 1, "records": records})
    assert "| `pcn` | 32 | eager | 20.0 ms | 3.0x | 500 MB | 1,200 |" in text


@pytest.mark.parametrize("has_error", [False, True])
def test_main_writes_json_and_docs_tables(records, has_error, tmp_path, monkeypatch):
    error = {"section": "errors", "task": "steps pcn", "error": "timeout", "passed": False}
    calls = []

    def run_tasks(commands, process_count, deadline):
        calls.append((list(commands), process_count))
        return [error] * has_error if process_count == 1 else records

    monkeypatch.setattr(command, "run_tasks", run_tasks)
    monkeypatch.setattr(command, "count_processes", lambda: 4)
    monkeypatch.setattr(command, "describe_machine", lambda: "a test device")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    page = tmp_path / "gpu.md"
    original_text = (Path(__file__).parents[2] / "docs/gpu.md").read_text()
    page.write_text(original_text)
    output = tmp_path / "runs/results.json"
    arguments = ["--models", "pcn", "vepcn", f"--output={output}", f"--docs={page}"]

    assert command.main(arguments) == has_error
    assert calls == [
        (["precompile vepcn", "check pcn", "check vepcn"], 4),
        (["operators", "steps vepcn", "compiled-steps vepcn", "steps pcn"], 1),
    ]
    results = json.loads(output.read_text())
    assert len(results["records"]) == len(records) + has_error
    introduction, _ = original_text.split("<!-- results -->")
    assert page.read_text().startswith(introduction)
    assert tables.format_tables(results) in page.read_text()
    assert ("**failed**" in page.read_text()) == has_error
