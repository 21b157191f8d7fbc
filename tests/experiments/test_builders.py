import logging

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra
from pytorch_lightning import Trainer

import pointmend
from pointmend.data import GeneratedDataModule
from tests.training.toy import OWN_TRAINER


def test_build_module_has_published_learning_rate_schedule():
    module = pointmend.build_module("sfa_rfa")
    assert module.make_optimizer(module.parameters()).defaults["lr"] == 7e-4
    assert [module.schedule(step, 1e6) for step in (49_999, 50_000, 100_000)] == [1, 0.7, 0.7**2]


@OWN_TRAINER
@pytest.mark.slow
def test_build_module_works_in_another_hydra_application_and_trainer(tmp_path):
    (tmp_path / "application.yaml").write_text("answer: 42")
    original_handlers = list(logging.root.handlers)
    with hydra.initialize_config_dir(str(tmp_path)):
        module = pointmend.build_module("sfa_glfa", "size=small")
        assert hydra.compose("application").answer == 42
    assert not GlobalHydra.instance().is_initialized()
    assert logging.root.handlers == original_handlers

    trainer = Trainer(max_epochs=1, accelerator="cpu", default_root_dir=tmp_path, logger=False)
    trainer.fit(module, GeneratedDataModule(8, 8, views=1, complete_points=256, input_points=32))
    assert trainer.callback_metrics["val/cd_l1"] > 0
    assert pointmend.load(trainer.checkpoint_callback.best_model_path).network.input_points == 32
