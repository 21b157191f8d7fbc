"""The exponential moving average of the weights."""

import math
from functools import partial

import pytest
import torch
from pytorch_lightning.callbacks import EMAWeightAveraging, LambdaCallback
from torch.testing import assert_close
from torch.utils.data import DataLoader

from pointmend.errors import InputError
from pointmend.training import CompletionModule, ExponentialMovingAverage
from tests.training.toy import OWN_TRAINER, NormalizedNetwork, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER

LOADER = DataLoader(make_pairs(8), batch_size=2)


def fit_module(callbacks, ckpt_path=None, **options):
    """Train with a validation after each epoch of four batches, and return the Trainer."""
    torch.manual_seed(0)
    module = CompletionModule(NormalizedNetwork(), optimizer=partial(torch.optim.Adam, lr=0.05))
    trainer = make_quiet_trainer(callbacks=callbacks, **{"max_epochs": 2} | options)
    trainer.fit(module, LOADER, DataLoader(make_pairs(2), batch_size=2), ckpt_path=ckpt_path)
    return trainer


def copy_weights(module):
    state = module.state_dict()
    return {key: value.clone() for key, value in state.items() if value.is_floating_point()}


@pytest.mark.parametrize("accumulation_count", [1, 3])
def test_average_follows_optimizer_steps_and_leaves_training_unchanged(accumulation_count):
    weights_by_step = {}
    validated_weights = []

    def record_step(trainer, module, *_):
        weights_by_step.setdefault(trainer.global_step, copy_weights(module))

    def record_validation(trainer, module, *_):
        validated_weights.append(copy_weights(module))

    options = {"accumulate_grad_batches": accumulation_count}
    fit_module([LambdaCallback(on_train_batch_end=record_step)], **options)
    recorder = LambdaCallback(on_validation_batch_start=record_validation)
    trainer = fit_module([ExponentialMovingAverage(0.3), recorder], **options)

    expected = weights_by_step[1]
    for step in range(2, trainer.global_step + 1):
        decay = min(0.3, step / (step + 9))
        expected = {
            key: decay * expected[key] + (1 - decay) * weight
            for key, weight in weights_by_step[step].items()
        }
    assert_close(validated_weights[-1], expected)
    assert_close(copy_weights(trainer.model), expected)
    assert trainer.model.network.norm.num_batches_tracked == 8


def test_average_without_warmup_matches_lightning():
    actual = fit_module([ExponentialMovingAverage(0.8, warmup=False)])
    expected = fit_module([EMAWeightAveraging(decay=0.8)])
    assert_close(copy_weights(actual.model), copy_weights(expected.model))


@pytest.mark.parametrize("precision", ["32-true", "bf16-true"])
def test_checkpoint_holds_float32_average_and_resumes_exactly(tmp_path, precision):
    def fit_and_save(name, **options):
        trainer = fit_module([ExponentialMovingAverage()], precision=precision, **options)
        trainer.save_checkpoint(tmp_path / name, weights_only=False)
        return torch.load(tmp_path / name, weights_only=True)

    expected = fit_and_save("uninterrupted")
    fit_and_save("first", max_epochs=1)
    actual = fit_and_save("resumed", ckpt_path=tmp_path / "first")

    for key in ("state_dict", "current_model_state"):
        assert_close(actual[key], expected[key], rtol=0, atol=0)
    average = actual["state_dict"]["network.layer.weight"]
    assert average.dtype == torch.float32
    assert not torch.equal(average, actual["current_model_state"]["network.layer.weight"].float())
    module = CompletionModule.load_from_checkpoint(tmp_path / "resumed")
    assert torch.equal(module.network.layer.weight, average)


@pytest.mark.parametrize("decay", [-0.1, 1, math.nan, "0.9"])
def test_average_with_invalid_decay_raises(decay):
    with pytest.raises(InputError, match="decay must be"):
        ExponentialMovingAverage(decay)
