import pytest
import yaml
from omegaconf import OmegaConf

import pointmend
from pointmend.cli.main import main
from tests.figures import skip_drawing
from tests.helpers import TINY_DATA
from tests.training.toy import run_command


@pytest.mark.slow
@skip_drawing()
def test_data_input_points_sets_network_input_points(tmp_path, run_failing_command):
    command = ["train", "size=small", "model=fc", "trainer.max_steps=1", *TINY_DATA]
    command += ["data.val_shapes=1", "data.input_points=64"]

    run_command(tmp_path / "a", *command)

    assert pointmend.load(tmp_path / "a/checkpoints/best.ckpt").network.input_points == 64
    line = run_failing_command(*command, "model.input_points=32", f"run_dir={tmp_path}/b")
    assert "model.input_points=32 and data.input_points=64 must be equal" in line


def test_cfg_job_prints_configuration_that_runs(capture_configs, tmp_path, capsys):
    overrides = ["model=custom", "size=small", "optim.steps=5", "data.input_points=8", "run_dir=a"]

    assert main(["train", "--config-dir=conf", *overrides, "--cfg", "job", "--resolve"]) == 0

    printed_config = yaml.safe_load(capsys.readouterr().out)
    assert [path.name for path in tmp_path.iterdir()] == ["conf"]
    assert printed_config["trainer"]["max_epochs"] == -1
    assert printed_config == OmegaConf.to_container(*capture_configs(*overrides), resolve=True)


def test_cfg_job_prints_package_with_missing_value(capsys):
    assert main(["train", "data=pcn", "hardware=slurm", "--cfg=job", "--package", "data"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["root"] == "???"


def test_cfg_job_with_multirun_flag_fails(run_failing_command):
    assert "leave out -m" in run_failing_command("train", "-m", "seed=0,1", "--cfg", "job")
