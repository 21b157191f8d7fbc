import json
import shutil

import pytest
from omegaconf import OmegaConf

from pointmend.experiments.config.overrides import flatten_config
from pointmend.experiments.runs.directory import read_run_config
from tests.experiments.helpers import PROJECT_DIRECTORY, get_limits


@pytest.fixture
def stored_overrides(tmp_path):
    """Copy a format 2 run to ``run``, and return its overrides, with ``optim=quick`` added."""
    directory = shutil.copytree(
        PROJECT_DIRECTORY / "tests/released/v2/mend_solid", tmp_path / "run"
    )
    record = json.loads((directory / "run.json").read_text())
    record["overrides"] += ["optim=quick", "run_dir=run"]  # that release used Muon regardless
    (directory / "run.json").write_text(json.dumps(record))
    return record["overrides"]


@pytest.mark.slow
def test_format_2_run_keeps_optimizer_and_limits(
    stored_overrides, capture_configs, tmp_path, capsys
):
    (config,) = capture_configs(*stored_overrides)
    expected = {
        key: value
        for key, value in read_run_config(tmp_path / "run").items()
        if key.startswith(("optim.", "trainer."))
    }
    assert expected.items() <= flatten_config(config, resolve=True).items()
    assert "add trainer.max_epochs=-1 to disable it" in "".join(capsys.readouterr())


@pytest.mark.slow
def test_format_2_run_yields_to_new_overrides(stored_overrides, capture_configs):
    (config,) = capture_configs(*stored_overrides, "optim.steps=900", "optim.lr=0.5")
    assert (get_limits(config), config.optim.lr) == ((900, -1, None), 0.5)


@pytest.mark.slow
def test_format_2_run_cannot_select_unknown_optimizer(stored_overrides, capture_configs, tmp_path):
    path = tmp_path / "run/config.yaml"
    path.write_text(path.read_text().replace("pointmend.training.optimizers.Muon", "a.Other"))
    (config,) = capture_configs(*stored_overrides)
    assert config.optim.optimizer._target_ == "torch.optim.AdamW"


def test_recipe_run_without_global_batch_size_stays_per_process(capture_configs, tmp_path):
    (tmp_path / "run/checkpoints").mkdir(parents=True)
    OmegaConf.save({"trainer": {"_target_": "Trainer"}}, tmp_path / "run/config.yaml")
    (config,) = capture_configs("experiment=adapointr", "data.root=pcn", "run_dir=run")
    assert (config.data.batch_size, config.data.global_batch_size) == (16, None)
