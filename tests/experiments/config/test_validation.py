import re

import pytest

from pointmend.errors import InputError
from pointmend.experiments.config.composition import compose
from tests.helpers import TINY_DATA


@pytest.mark.parametrize(
    ("command", "overrides", "key"),
    [
        ("evaluate", "data.augment.jitter=0.05", None),
        ("evaluate", "data={augment:{rotation:90}}", "data.augment.rotation"),
        ("evaluate", "data.target_points=64", None),
        ("evaluate", "data.views=2", None),
        ("evaluate", "data.edges.k=5", None),
        ("evaluate", "data=mixed data.parts.meshes.bend=2", None),
        ("evaluate", "optim=pcn", None),
        ("evaluate", "+loss.weights.final=0", None),
        ("evaluate", "+trainer.limit_val_batches=1", None),
        ("evaluate", "+model.width=8", None),
        ("evaluate", "size=small", None),
        ("evaluate", "hardware.precision=bf16-mixed", None),
        ("evaluate", "allow_missing=true", None),
        ("evaluate", "predictions=outputs logger=wandb", None),
        ("features", "data.input_points=64", None),
        ("features", "data.occlusion.ratio=0.5", None),
        ("features", "trainer.limit_val_batches=1", None),
        ("train", "trainer.limit_test_batches=1", None),
        ("train", "+trainer.logger=false", None),
        ("train", "data=mixed +data.parts.meshes.batch_size=2", None),
        ("train", "trainer.max_steps=1 optim.steps=2", None),
        ("train", "experiment=pcn data.batch_size=1 optim.batch_size=2", None),
        ("train", "trainer.devices=1 hardware.devices=2", None),
    ],
)
def test_compose_with_unused_override_raises(command, overrides, key):
    key = key or overrides.split()[-1].lstrip("+").partition("=")[0]
    with pytest.raises(InputError, match=f"unused config key {re.escape(key)}:"):
        compose(command, overrides.split())


def test_compose_with_conditionally_used_overrides_accepts_them():
    overrides = "split=train data.augment.jitter=0.05 stage=edges data.edges.k=5 model=vepcn"
    config = compose("evaluate", [*overrides.split(), "size=small", "hardware=gpu_amp"])
    assert (config.data.augment.jitter, config.data.edges.k) == (0.05, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("ckpt=default", "use init=PATH"),
        ("+ckpt=default", "unused config key ckpt: to start from its weights, use init="),
        ("+lr=1", "unused config key lr"),
        ("+optim.weight_decay=1", "unused config key optim.weight_decay"),
        ("+tests.a.spilt=val", "tests.a: unused config key spilt"),
        ("size=large", "size=large exists only for model=mend"),
    ],
)
def test_train_with_unused_key_fails_and_writes_nothing(
    tmp_path, run_failing_command, override, message
):
    line = run_failing_command("train", *TINY_DATA, "model=fc", override, f"run_dir={tmp_path}/a")
    assert message in line
    assert not list(tmp_path.iterdir())
