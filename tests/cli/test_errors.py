"""Invalid input gives one line that names its cause."""

import subprocess
import sys

import pytest

from tests.training.toy import TOY_RUN

SMALL_SFA = "model=sfa_rfa", "size=small", "model.input_points=64"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [[], ["train"], ["evaluate"], ["complete"], ["prepare"], ["features"], ["report"]]
)
def test_help_needs_no_heavy_import(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "pointmend", *command, "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("usage: pointmend")
    assert "torch" not in result.stderr and "numpy" not in result.stderr


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=sfa"], "model=sfa does not exist; choose from "),
        (["trainer.max_step=3"], "did you mean trainer.max_steps?"),
        (["modle=sfa_rfa"], "did you mean model?"),
        (["model=fc", "loss.weights.repulsion=0"], "repulsion; did you mean loss.weights.final?"),
        (["+tests.a.data.augment.jitter=1"], "tests.a: unused config key data.augment"),
        (["loss=sfa"], "loss=sfa does not exist; choose from adapointr, chamfer"),
        (["optim=fast"], "optim=fast does not exist"),
        (["-m", "ablation=sfa_loss,sfa_ratio"], "ablation takes one value"),
        (["hydra/sweeper=optuna_absent"], "install pointmend[optuna]"),
        (["size"], "size"),
        (["seed=0,1"], "-m"),
        (["seed=-1"], "seed must be an integer"),
        (["data.batch_size=0"], "data: batch_size must be an integer"),
        (["data.categories=[stool]"], "'stool' is not one of"),
        ([*SMALL_SFA, "model.aggregation=sum"], "model: aggregation must be one of"),
        (["+model.colour=red"], "colour"),
        (["loss.weights.final=high"], "loss: weights.final must be a number"),
        (["loss.terms.final.stage=fine"], "no stage 'fine'"),
        (["optim.lr=fast"], "optim"),
        (["optim.lr=${nowhere}"], "nowhere"),
        (["trainer.max_steps=0"], "trainer.max_steps"),
        (["trainer.max_time=5"], "trainer or hardware: 'int' object"),
        (["model=fc", "size=small", "+loss.ramps=1"], "loss: 'int' object"),
        (["trainer.precision=7"], "Precision 7 is invalid"),
        (["trainer.val_check_interval=1000"], "val_check_interval"),
        ([*SMALL_SFA, "model.radii=[0,0,0,0,0]"], "radius"),
        ([*SMALL_SFA, "model.fold_widths=wide"], "model"),
    ],
)
def test_invalid_override_gives_one_line(tmp_path, run_failing_command, overrides, message):
    assert message in run_failing_command("train", *TOY_RUN, f"run_dir={tmp_path}/run", *overrides)
    assert not (tmp_path / "run" / "checkpoints").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate"], "add ckpt=PATH"),
        (["evaluate", "ckpt=bset.ckpt"], "bset.ckpt: no such checkpoint"),
        (["train", "data=pcn"], "add data.root=...; docs/data.md"),
        (["train", "ablation=robustness_noise"], "is a grid for `pointmend evaluate`"),
        (["evaluate", "ablation=sfa_loss"], "is a grid for `pointmend train`"),
        (["evaluate", "ablation=noise"], "does not exist; choose from robustness_noise, "),
        (
            ["train", "size=small", "data=pcn", "data.root=my data/é=2"],
            "my data/é=2: no such directory",
        ),
    ],
)
def test_invalid_path_gives_one_line_and_leaves_nothing(
    tmp_path, run_failing_command, arguments, message
):
    assert message in run_failing_command(*arguments, f"run_dir={tmp_path}/run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"a: [1, 2\nb: 3", "broken.yaml, line 2: invalid YAML: did not find expected"),
        (b"a: 1\na: 2", "broken.yaml, line 2: invalid YAML: found duplicate key a"),
        (b"a: \xff", "broken.yaml: 'utf-8' codec can't decode"),
        (b"a: ${b", "broken.yaml: no viable alternative at input '${b'"),
        (b"defaults: [{a: b, c: d}]", "broken.yaml: "),
    ],
    ids=["syntax", "duplicate key", "encoding", "interpolation", "defaults"],
)
def test_invalid_yaml_file_gives_one_line(tmp_path, run_failing_command, contents, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/broken.yaml").write_bytes(contents)
    arguments = f"--config-dir={tmp_path}", "experiment=broken", f"run_dir={tmp_path}/run"
    assert message in run_failing_command("train", *arguments)
