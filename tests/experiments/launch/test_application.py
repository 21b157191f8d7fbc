"""Sweeps, searches and Hydra's launchers."""

import signal

import pytest
import yaml

from pointmend.cli.main import main
from pointmend.training.callbacks import SeedEachStep
from tests.experiments.helpers import PROJECT_DIRECTORY, TWO_TOY_STEPS, read_job_metrics
from tests.figures import skip_drawing


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.slow
@skip_drawing()
def test_sweep_continues_after_failed_job_and_repeats_only_unfinished_ones(tmp_path, capsys):
    command = ("train", "-m", *TWO_TOY_STEPS, f"run_dir={tmp_path}")
    assert main([*command, "loss.weights.final=1,-1,2"]) == 1
    assert "job final--1_" in capsys.readouterr().err
    assert set(read_job_metrics(tmp_path)) == {"final-1", "final-2"}

    (finished_directory,) = tmp_path.glob("final-1_*")
    expected_times = read_modification_times(finished_directory)
    next(tmp_path.glob("final-2_*/metrics.json")).unlink()
    assert main([*command, "loss.weights.final=3,2,1"]) == 0
    assert set(read_job_metrics(tmp_path)) == {"final-1", "final-2", "final-3"}
    assert read_modification_times(finished_directory) == expected_times

    assert main([*command, "loss.weights.final=1", "optim.lr=0.1"]) == 0  # another experiment
    assert len(list(tmp_path.glob("*/metrics.json"))) == 4


@pytest.mark.slow
def test_user_file_starts_sweep_without_multirun_flag(write_config, capture_configs):
    hydra_node = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '3,4'}}}"
    write_config("experiment/seeds", f"# @package _global_\n{hydra_node}")
    assert [config.seed for config in capture_configs("experiment=seeds")] == [3, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides", [[], ["-m", "seed=0,1"], ["search=optuna"]], ids=["run", "sweep", "search"]
)
def test_interrupt_exits_with_130_and_starts_no_further_job(tmp_path, monkeypatch, overrides):
    monkeypatch.setattr(
        SeedEachStep, "on_train_batch_start", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["train", *TWO_TOY_STEPS, *overrides, f"run_dir={tmp_path}"]) == 130
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert len(list(tmp_path.rglob("config.yaml"))) == 1
    assert not [*tmp_path.rglob("error.txt"), *tmp_path.rglob(".lock")]


@pytest.mark.slow
@skip_drawing()
def test_optuna_search_finds_lowest_validation_score_without_testing(tmp_path):
    overrides = ("search=optuna", "hydra.sweeper.n_trials=3", f"run_dir={tmp_path}")

    assert main(["train", *TWO_TOY_STEPS, *overrides]) == 0

    scores = [results["cd_l1"] for results in read_job_metrics(tmp_path).values()]
    assert len(set(scores)) == 3 and not list(tmp_path.glob("*/test"))
    summary = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert summary["best_value"] == min(scores)


@pytest.mark.slow
@skip_drawing()
def test_optuna_search_stores_study_in_sqlite(tmp_path):
    overrides = ["search=optuna", "hydra.sweeper.n_trials=1", f"run_dir={tmp_path}/search"]
    overrides.append(f"hydra.sweeper.storage='sqlite:///{tmp_path}/study.db'")
    assert main(["train", *TWO_TOY_STEPS, *overrides]) == 0
    assert (tmp_path / "study.db").stat().st_size


@pytest.mark.slow
def test_submitit_runs_jobs_in_other_processes_and_reports_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(PROJECT_DIRECTORY)  # the jobs import the toy network
    overrides = ("hydra/launcher=submitit_local", "+tests.test=null", "optim.lr=0.01,-1")
    assert main(["train", "-m", *TWO_TOY_STEPS, *overrides, f"run_dir={tmp_path}"]) == 1
    assert list(read_job_metrics(tmp_path)) == ["lr-0.01"]
    assert "Invalid learning rate" in next(tmp_path.glob("lr--1_*/error.txt")).read_text()


def test_slurm_preset_without_srun_gives_one_line(tmp_path, monkeypatch, run_failing_command):
    monkeypatch.setenv("PATH", str(tmp_path))
    line = run_failing_command("train", "hardware=slurm", f"run_dir={tmp_path}")
    assert "srun is not on PATH" in line
