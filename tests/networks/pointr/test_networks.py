"""PoinTr and AdaPoinTr."""

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from torch.testing import assert_close

from pointmend import ops, training
from pointmend.data import GeneratedDataModule, as_batch
from pointmend.networks.blocks import BatchNorm
from tests.helpers import (
    assert_same_gradients,
    build_module,
    perturb_parameters,
    sample_chair_clouds,
)
from tests.networks.helpers import assert_scale_multiplies_input, sample_padded_scans
from tests.reference import pointr as reference

pytestmark = pytest.mark.slow

REFERENCES = {"pointr": reference.run_pointr, "adapointr": reference.run_adapointr}


def build_small_module(model, *overrides):
    module = build_module(model, "size=small", "model.scale=1", *overrides)
    return perturb_parameters(module).double()


class ScheduleRecorder(Callback):
    """Records the learning rate and the batch norm momentum of each training step."""

    def __init__(self):
        self.learning_rates = []
        self.momenta = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.learning_rates.append(optimizer.param_groups[1]["lr"])

    def on_train_batch_end(self, trainer, module, *_):
        (momentum,) = {norm.momentum for norm in module.modules() if isinstance(norm, BatchNorm)}
        self.momenta.append(momentum)


@pytest.mark.parametrize("model", REFERENCES)
def test_network_matches_reference_values_and_gradients(model):
    module = build_small_module(model)
    network = module.network
    for layer in network.dgcnn.layers:
        layer.norm.weight.data[::3] *= -1  # so that the norm and the maximum do not commute
    target = sample_chair_clouds(2, 300, seed=1).double()
    batch = as_batch((sample_padded_scans(), target), torch.float64)
    noise = [0.01 * torch.randn(2, 16, 3).double()] if model == "adapointr" else []

    completion = network.training_forward(batch, *noise)
    expected_clouds = REFERENCES[model](network, batch.partial, *noise)

    assert_close((completion.stage("coarse"), completion.points), expected_clouds[:2])
    loss = module.loss(completion, target).total
    expected_loss = reference.compute_loss(expected_clouds, target)
    assert_close(loss, expected_loss)
    assert_same_gradients(network, loss, expected_loss)

    _, expected_points = REFERENCES[model](network.eval(), batch.partial)
    assert_close(network(batch.partial).points, expected_points)


@pytest.mark.parametrize("model", REFERENCES)
def test_scale_multiplies_input_and_divides_output(model):
    network = build_small_module(model, "model.scale=2").network
    assert_scale_multiplies_input(network, sample_padded_scans())


@pytest.mark.parametrize("model", REFERENCES)
def test_predict_with_single_point_is_finite(model):
    network = build_small_module(model).network.eval()
    assert network.predict(torch.ones(1, 1, 3).double()).isfinite().all()


def test_denoising_loss_ignores_target_padding():
    network = build_small_module("adapointr").network
    scans = sample_padded_scans()
    target = sample_chair_clouds(2, 99).double()
    padded_batch = {
        "partial": scans,
        "complete": torch.cat([target, scans], dim=1),
        "complete_lengths": torch.tensor([99, 99]),
    }

    def compute_denoising_loss(batch):
        torch.manual_seed(0)
        return network.training_forward(as_batch(batch, torch.float64)).losses["denoising"]

    assert_close(compute_denoising_loss(padded_batch), compute_denoising_loss((scans, target)))


def test_adapointr_without_denoising_queries_returns_no_loss():
    network = build_small_module("adapointr").network
    network.denoising_queries = 0
    batch = as_batch((sample_padded_scans(), sample_chair_clouds(2, 99)), torch.float64)
    assert not network.training_forward(batch).losses


def test_pointr_excludes_zero_padding_from_prediction_and_metrics():
    network = build_small_module("pointr", "model.input_points=5000").network.float().eval()
    data = GeneratedDataModule(test_shapes=1, complete_points=512)

    score = training.evaluate(network, data)["cd_l1"]

    batch = next(iter(data.test_dataloader()))
    all_points = network(batch.partial).points
    valid_points = all_points[:, all_points[0].any(1)]
    assert valid_points.shape[1] < all_points.shape[1]
    assert score == pytest.approx(ops.chamfer(valid_points, batch.complete).item(), rel=1e-5)

    predicted = network.predict(batch.partial.roll(7, dims=1))  # the zeros need not be last
    assert predicted.shape == all_points.shape
    assert predicted.any(2).all()
    assert len(predicted[0].unique(dim=0)) == len(valid_points[0].unique(dim=0))


def test_learning_rate_and_momentum_follow_epochs_across_resume(tmp_path):
    recorder = ScheduleRecorder()
    checkpoint_path = tmp_path / "last.ckpt"
    for epoch_count, resume_path in ((2, None), (3, checkpoint_path)):
        module = build_module(
            "pointr",
            "size=small",
            "optim=pointr",
            "optim.optimizer._target_=pointmend.training.optimizers.MatrixDecayAdamW",
            "optim.lr=1e-3",
        )
        data = GeneratedDataModule(4, 1, views=1, complete_points=64, input_points=32, batch_size=2)
        trainer = Trainer(
            max_epochs=epoch_count,
            accelerator="cpu",
            callbacks=[recorder],
            logger=False,
            enable_checkpointing=False,
            limit_val_batches=0,
        )
        trainer.fit(module, data, ckpt_path=resume_path, weights_only=True)
        trainer.save_checkpoint(checkpoint_path)

    step_epochs = [0, 0, 1, 1, 2, 2]
    expected_rates = [1e-3 * 0.9 ** (epoch / 21) for epoch in step_epochs]
    expected_momenta = [0.9 * 0.5 ** (max(epoch - 1, 0) / 21) for epoch in step_epochs]
    assert recorder.learning_rates == pytest.approx(expected_rates)
    assert recorder.momenta == pytest.approx(expected_momenta)
    restored = training.CompletionModule.load_from_checkpoint(checkpoint_path)
    assert restored.schedule == module.schedule
