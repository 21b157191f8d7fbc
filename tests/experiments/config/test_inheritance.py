import shutil
from pathlib import Path

import pytest
import torch

import pointmend
from pointmend.experiments.config.composition import compose
from pointmend.inference import export
from tests.experiments.helpers import QUIET_CPU, evaluate_tiny
from tests.figures import skip_drawing
from tests.helpers import TINY_DATA
from tests.training.toy import run_command


@pytest.mark.slow
@skip_drawing()
def test_evaluate_finds_training_data_through_run_directory_only(
    tmp_path, folder_training_command, capsys, run_failing_command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    expected = run_command(tmp_path / "run", *folder_training_command, "data.root=data")
    monkeypatch.chdir(tmp_path / "run/checkpoints")
    results = run_command(tmp_path / "val", "evaluate", "ckpt=best.ckpt", "split=val", *QUIET_CPU)
    assert (results["dataset"], results["cd_l1"]) == ("folder", expected["cd_l1"])
    assert capsys.readouterr().out.count("folder, val split") == 2

    checkpoint_path = Path(shutil.copy("best.ckpt", tmp_path / "shared.ckpt"))
    exported_path = tmp_path / "shared.safetensors"
    export(checkpoint_path, exported_path)
    for path in (checkpoint_path, exported_path):
        assert tmp_path.name.encode() not in path.read_bytes()
        line = run_failing_command("evaluate", f"ckpt={path}", f"run_dir={tmp_path}/x")
        assert "add data.root=" in line
    results = evaluate_tiny(tmp_path / "other", f"ckpt={checkpoint_path}", "data=generated")
    assert results["dataset"] == "generated"


@pytest.mark.slow
def test_evaluate_neither_instantiates_nor_interpolates_stored_values(best_checkpoint, tmp_path):
    marker_path = tmp_path / "marker"
    call = {"_target_": "os.mkdir", "path": str(marker_path)}
    checkpoint = torch.load(best_checkpoint, weights_only=True)
    checkpoint["pointmend"]["data"]["settings"] |= {
        "categories": [call],
        "occlusion": call,
        "views": "${oc.env:HOME}",
        "augment._target_": "os.abort",
    }
    torch.save(checkpoint, tmp_path / "a.ckpt")

    results = run_command(tmp_path / "a", "evaluate", f"ckpt={tmp_path}/a.ckpt", *QUIET_CPU)

    assert results["samples"] == 13
    assert not marker_path.exists()


@pytest.mark.slow
@skip_drawing()
def test_train_with_init_starts_from_stored_network(tmp_path, best_checkpoint, run_failing_command):
    command = ["train", f"init={best_checkpoint}", *TINY_DATA]
    command += ["data.val_shapes=1", "trainer.max_steps=1"]

    changes = ("optim.lr=0", "variant=no_repulsion", "model.neighbours=4")
    run_command(tmp_path / "a", *command, *changes)

    network = pointmend.load(tmp_path / "a/checkpoints/best.ckpt").network
    expected = pointmend.load(best_checkpoint).network
    torch.testing.assert_close(list(network.parameters()), list(expected.parameters()))
    assert network.input_points == 64
    assert "neighbours: 4" in (tmp_path / "a/config.yaml").read_text()
    command.append(f"run_dir={tmp_path}/b")
    assert "holds sfa_rfa" in run_failing_command(*command, "model=pcn")
    assert "do not fit" in run_failing_command(*command, "model.point_width=5")


def test_init_default_selects_its_loss_and_replaces_size_preset():
    config = compose("train", ["init=default", "size=small", "loss.weights.crowding=0"])
    assert (config.model.width, config.loss.weights.heading) == (256, 0.05)
