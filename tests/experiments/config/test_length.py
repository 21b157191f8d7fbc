import pytest

from pointmend.cli.main import main
from pointmend.experiments.config.composition import compose
from tests.experiments.helpers import get_limits, read_metrics
from tests.figures import skip_drawing
from tests.helpers import TINY_RUN


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("size=small", (2560, 30, None)),
        ("size=small optim=adapointr", (2560, 601, None)),
        ("size=small optim.epochs=-1", (2560, -1, None)),
        ("size=small optim.steps=500", (500, -1, None)),
        ("size=small optim={epochs:90}", (-1, 90, None)),
        ("size=small trainer.max_time=00:01:00:00", (2560, 30, "00:01:00:00")),
        ("size=small optim.steps=5 trainer.max_time={hours:1}", (5, -1, {"hours": 1})),
        ("size=small optim.steps=500 trainer.max_epochs=2", (500, 2, None)),
        ("experiment=adapointr trainer.max_steps=7", (7, -1, None)),
        ("experiment=pcn trainer.max_epochs=900", (-1, 900, None)),
        ("experiment=mend_shipped", (13000, -1, None)),
    ],
)
def test_explicit_length_disables_other_limits(overrides, expected):
    assert get_limits(compose("train", overrides.split())) == expected


def test_explicit_length_applies_to_features():
    assert get_limits(compose("features", ["trainer.max_steps=900"])) == (900, -1, None)


@pytest.mark.slow
def test_length_in_user_file_disables_defaults_and_yields_to_override(
    write_config, capture_configs
):
    write_config("experiment/long", "# @package _global_\ntrainer: {max_steps: 70}")
    write_config("optim/short", "steps: 9")
    for overrides, expected in [
        (["experiment=long"], (70, -1, None)),
        (["experiment=long", "optim.steps=80"], (80, -1, None)),
        (["optim=short"], (9, -1, None)),
    ]:
        assert get_limits(*capture_configs(*overrides)) == expected


@pytest.mark.slow
@skip_drawing()
def test_train_on_network_loss_alone_runs_past_default_epochs(write_config, tmp_path):
    overrides = [override for override in TINY_RUN if not override.startswith("model.")]
    overrides += ["model=custom", "loss.weights.final=0", "optim.steps=33", "run_dir=run"]
    overrides += ["data.train_shapes=1", "data.val_shapes=1", "trainer.check_val_every_n_epoch=99"]

    assert main(["train", "--config-dir=conf", *overrides]) == 0

    assert read_metrics("run")["step"] == 33
    columns = (tmp_path / "run/logs/version_0/metrics.csv").read_text().splitlines()[0].split(",")
    assert "train/scale" in columns and "train/final" not in columns
