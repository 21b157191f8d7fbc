"""Reports of directories whose runs are missing or corrupt."""

import shutil

import pytest
from omegaconf import OmegaConf

from pointmend.cli.main import main
from pointmend.experiments.config.overrides import flatten_config
from pointmend.experiments.runs.directory import read_run_config
from tests.figures import skip_drawing


def test_report_of_directory_without_runs_raises(tmp_path, run_failing_command):
    assert "holds no runs" in run_failing_command("report", tmp_path)


@pytest.mark.parametrize(
    "text", ["1.0e-05", "1e-3", "1.5e3", "[1e3, 2]", "'1e-3'", "???", "${seed}", "null", "{a: é}"]
)
def test_read_run_config_matches_omegaconf(tmp_path, text):
    path = tmp_path / "config.yaml"
    path.write_text(f"trainer:\n  _target_: Trainer\nvalue: {text}\n", encoding="utf-8")
    assert read_run_config(tmp_path) == flatten_config(OmegaConf.load(path))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["metrics.json", "per_sample.csv", "run.json", "samples.npz"])
@skip_drawing()
def test_report_names_truncated_file_and_keeps_other_runs(
    trained_run_directory, tmp_path, name, caplog
):
    intact = shutil.copytree(trained_run_directory, tmp_path / "whole")
    truncated = shutil.copytree(trained_run_directory, tmp_path / "truncated")
    (truncated / name).write_bytes((intact / name).read_bytes()[:150])
    assert main(["report", str(tmp_path)]) == 0
    markdown = (tmp_path / "report.md").read_text()
    assert "Scores on val (generated)" in markdown
    assert f"{name}: " in markdown + caplog.text
