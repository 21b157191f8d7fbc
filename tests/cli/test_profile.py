"""The command ``pointmend profile``."""

import json
import shutil

import pytest

from pointmend.cli.main import main
from pointmend.profiling import measurement


@pytest.fixture(autouse=True)
def _time_one_call(monkeypatch):
    monkeypatch.setattr(measurement, "_MIN_TIMED_SECONDS", 0)
    monkeypatch.setattr(measurement, "_MIN_TIMED_CALLS", 1)


def test_profile_several_models_prints_table_with_legend(capsys):
    assert main(["profile", "model=fc,pcn", "size=small", "model.input_points=8"]) == 0
    heading, fc_row, pcn_row, _, macs_legend, device_legend = capsys.readouterr().out.splitlines()
    assert heading.split()[:3] == ["Network", "Output", "points"]
    assert (fc_row.split()[0], pcn_row.split()[0]) == ("fc", "pcn")
    assert "published graph" in macs_legend
    assert "batch size 1" in device_legend


@pytest.mark.parametrize("target", ["{}", "ckpt={}/*/checkpoints/best.ckpt"])
def test_profile_run_writes_profile_json(target, trained_run_directory, tmp_path, capsys):
    directory = shutil.copytree(trained_run_directory, tmp_path / "seed=0")
    assert main(["profile", target.format(tmp_path), "--json", "--batch-size", "2"]) == 0
    stored = json.loads((directory / "profile.json").read_text())
    assert json.loads(capsys.readouterr().out).items() >= stored.items()
    assert stored["parameters"] == json.loads((directory / "run.json").read_text())["parameters"]
    assert (stored["model"], stored["batch_size"], stored["input_points"]) == ("sfa_rfa", 2, 64)


def test_profile_checkpoint_with_changed_network_leaves_run_unchanged(best_checkpoint, capsys):
    assert main(["profile", f"ckpt={best_checkpoint}", "model.input_points=32", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["input_points"] == 32
    assert not (best_checkpoint.parents[1] / "profile.json").exists()


def test_profile_run_with_corrupt_checkpoint_continues(trained_run_directory, tmp_path, capsys):
    for name in ("a", "b"):
        shutil.copytree(trained_run_directory, tmp_path / name)
    (tmp_path / "a/checkpoints/best.ckpt").write_text("corrupt")
    assert main(["profile", str(tmp_path)]) == 1
    assert "not a pointmend checkpoint" in capsys.readouterr().err
    assert [path.parent.name for path in tmp_path.glob("*/profile.json")] == ["b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("size=small", "name what to profile"),
        ("pcn", "pcn: is not a directory"),
        ("model=pnc", "model=pnc does not exist"),
        ("model=pcn model.fold_sid=2", "fold_sid"),
        ("model=pcn data.batch_size=8", "data.batch_size does not change the network"),
        ("model=pcn --batch-size 0", "--batch-size must be an integer"),
        ("model=pcn --device nowhere", "the device 'nowhere' cannot be used"),
        ("model=retrieval", "has no stored shapes"),
        ("ckpt=absent.ckpt", "absent.ckpt: no such checkpoint"),
    ],
)
def test_profile_with_invalid_arguments_prints_one_line(arguments, message, run_failing_command):
    assert message in run_failing_command("profile", *arguments.split())


def test_profile_with_config_directory_finds_own_model(tmp_path, capsys):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text(
        "_target_: torch.nn.Linear\nin_features: 3\nout_features: 3\n"
    )
    assert main(["profile", "--config-dir", str(tmp_path), "model=mine", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["parameters"], record["macs"]) == (12, 9 * 2048)
