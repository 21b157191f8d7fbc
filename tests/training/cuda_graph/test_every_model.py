"""The training step of every built-in model can be captured."""

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from pointmend.losses import Ramp
from pointmend.training.cuda_graph import STARTUP_STEP_COUNT
from pointmend.training.cuda_graph.update import ParameterUpdate
from tests.helpers import TRAINABLE_MODELS, build_minimal_module, sample_chair_clouds
from tests.training.cuda_graph.emulation import OperatorTrace
from tests.training.toy import OWN_TRAINER, make_quiet_trainer

pytestmark = [pytest.mark.slow, OWN_TRAINER]


class ChangingBatches:
    """One batch in each epoch, which has other points and other target lengths every time."""

    def __init__(self, input_points):
        self.input_points = input_points
        self.epoch = 0

    def __len__(self):
        return 1

    def __iter__(self):
        self.epoch += 1
        target = sample_chair_clouds(2, max(self.input_points, 256), seed=self.epoch)
        yield {
            "partial": target[:, : self.input_points],
            "complete": target,
            "complete_lengths": torch.tensor([target.shape[1], target.shape[1] - self.epoch]),
            "edges": target[:, :32],
            "queries": target[:, :32] * 1.1,
            "inside": torch.rand(2, 32).round(),
            "viewpoint": torch.randn(2, 1, 3),
            "support": torch.randn(2, 2, 3),
        }


class FinalStepFreeze:
    """Lowers the learning rate to 0 in the step after the capture, and halves the momentum."""

    interval = "epoch"

    def __call__(self, epoch, total):
        return 1 - epoch / (STARTUP_STEP_COUNT - 1)

    def norm_momentum(self, epoch):
        return 0.5**epoch


def check_captured_fit(model, **trainer_options):
    """Train with another learning rate, loss weight and batch norm momentum in every step."""
    module = build_minimal_module(model)
    module.cuda_graph = True
    module.schedule = FinalStepFreeze()
    ramp = Ramp(range(STARTUP_STEP_COUNT), range(1, STARTUP_STEP_COUNT + 2))
    module.loss.ramps = dict.fromkeys(module.loss.weights, ramp)
    parameters = []
    default_weights = {}
    training_forward = module.network.training_forward

    def record_default_weights(batch):
        completion = training_forward(batch)
        default_weights.update(completion.loss_weights)
        return completion

    module.network.training_forward = record_default_weights

    def record_parameters(*_):
        parameters.append(torch.cat([value.detach().flatten() for value in module.parameters()]))

    trainer = make_quiet_trainer(
        max_epochs=STARTUP_STEP_COUNT,
        limit_val_batches=0,
        gradient_clip_val=1.0,
        callbacks=LambdaCallback(on_train_batch_end=record_parameters),
        **trainer_options,
    )
    trainer.fit(module, ChangingBatches(module.network.input_points))

    assert module.captured_step.capture_count == 1
    assert not torch.equal(parameters[-3], parameters[-2])
    assert torch.equal(parameters[-2], parameters[-1])
    expected, _ = module.loss.weigh(module.latest_terms, default_weights, STARTUP_STEP_COUNT - 1)
    assert trainer.callback_metrics["train/loss"].item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.usefixtures("emulated_graphs")
@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_fit_repeats_one_operator_sequence_and_replays_match_eager_steps(model, monkeypatch):
    traces = []
    run_update = ParameterUpdate.run

    def trace_update(update, batch, is_capturing=False):
        if is_capturing or not update.optimizer.state:  # the first step creates that state
            return run_update(update, batch, is_capturing)
        with OperatorTrace() as trace:
            loss = run_update(update, batch)
        traces.append(trace.calls)
        return loss

    monkeypatch.setattr(ParameterUpdate, "run", trace_update)
    check_captured_fit(model)

    assert len(traces) == STARTUP_STEP_COUNT - 1  # no comparison needed a second attempt
    for trace in traces[1:]:
        assert trace == traces[0]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_fit_on_gpu_captures_and_replays_match_eager_steps(model, precision):
    check_captured_fit(model, accelerator="cuda", precision=precision)
