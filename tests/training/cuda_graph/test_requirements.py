"""``cuda_graph=True`` raises for what a replay would silently skip."""

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.plugins import MixedPrecision
from torch.utils.data import DataLoader

from pointmend.errors import InputError
from pointmend.training import CompletionModule
from pointmend.training.optimizers import Muon
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER


class RegularizedModule(CompletionModule):
    def training_step(self, batch, batch_idx):
        return super().training_step(batch, batch_idx) + self.network.weight.norm()


def fit_linear_layer(module_class=CompletionModule, optimizer=torch.optim.Adam, **options):
    module = module_class(torch.nn.Linear(3, 3), optimizer=optimizer, cuda_graph=True)
    trainer = make_quiet_trainer(max_epochs=1, limit_val_batches=0, **options)
    module.check_trainer(trainer)
    trainer.fit(module, DataLoader(make_pairs(2)))


def test_fit_on_cpu_raises():
    with pytest.raises(InputError, match="needs a CUDA device, but training runs on cpu"):
        fit_linear_layer()


@pytest.mark.usefixtures("emulated_graphs")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "ddp", "devices": 2}, "communication of DDPStrategy"),
        ({"accumulate_grad_batches": 2}, "trainer.accumulate_grad_batches=2"),
        ({"detect_anomaly": True}, "trainer.detect_anomaly"),
        ({"callbacks": LambdaCallback(on_after_backward=print)}, "Callback.on_after_backward"),
        ({"module_class": RegularizedModule}, "RegularizedModule.training_step"),
        ({"optimizer": torch.optim.SGD}, "Adam, AdamW and Muon, got SGD"),
        ({"optimizer": Muon, "plugins": MixedPrecision("16-mixed", "cpu")}, "Muon under 16-mixed"),
    ],
)
def test_fit_with_unsupported_option_raises_with_reason(options, message):
    with pytest.raises(InputError, match=f"^cuda_graph=true .*{message}"):
        fit_linear_layer(**options)
