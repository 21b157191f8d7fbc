"""Without --overwrite, a command replaces only its own results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from pointmend.cli.main import main
from pointmend.networks.checkpoint import read_model
from pointmend.report import writer

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "released/v2"
MODEL_PATH = str(FIXTURE_DIRECTORY / "adapointr.safetensors")


@pytest.fixture(autouse=True)
def _work_in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_export_replaces_earlier_export_but_users_file_only_with_overwrite(run_failing_command):
    output = Path("out.safetensors")
    output.write_text("another library's weights")
    assert "--overwrite" in run_failing_command("export", MODEL_PATH, output)
    assert output.read_text() == "another library's weights"
    assert main(["export", MODEL_PATH, str(output), "--overwrite"]) == 0
    assert main(["export", str(FIXTURE_DIRECTORY / "mend_solid.safetensors"), str(output)]) == 0
    assert read_model(output).description["name"] == "mend_solid"


@pytest.mark.slow
def test_complete_replaces_named_files_of_user_only_with_overwrite(run_failing_command):
    scan = str(FIXTURE_DIRECTORY / "scans/chair.npy")
    command = ["complete", scan, "--model", MODEL_PATH, "--up", "y"]
    command += ["-o", "out.npy", "--preview", "out.html"]
    for path in (Path("out.html"), Path("out.npy")):
        path.write_text("user_file")
        assert f"{path}: already exists" in run_failing_command(*command)
        assert path.read_text() == "user_file"
    assert main([*command, "--overwrite"]) == 0
    assert main([*command, "--points", "70"]) == 0
    assert np.load("out.npy").shape == (70, 3)


def test_report_replaces_own_files_but_users_only_with_overwrite(run_failing_command, monkeypatch):
    run_directory = shutil.copytree(next(FIXTURE_DIRECTORY.glob("sweep/seed-1*")), Path("job"))
    shutil.rmtree(run_directory / "checkpoints")
    monkeypatch.setattr(writer, "draw_qualitative_figure", lambda *_, **__: (Figure((1, 1)), ""))
    monkeypatch.setattr(writer, "draw_learning_curves", lambda _: Figure((1, 1)))
    for name in (
        "report.tex",
        "report_shapes_test.pdf",
        "report_curves.png",
        "report_table_test.tex",
    ):
        (run_directory / name).write_text("user_file")
        assert f"{name}: already exists" in run_failing_command("report", run_directory)
        assert [path.read_text() for path in run_directory.glob("report*")] == ["user_file"]
        (run_directory / name).rename("user_file")
    shutil.copy("user_file", run_directory / "report.tex")
    assert main(["report", "job", "--overwrite"]) == 0
    assert r"\toprule" in (run_directory / "report.tex").read_text()
    assert main(["report", "job"]) == 0
    (run_directory / "report.md").write_text("edited")
    assert "report.md: already exists" in run_failing_command("report", run_directory)
