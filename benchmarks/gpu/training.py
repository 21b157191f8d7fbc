"""Short trainings and timed steps, through the Trainer that ``pointmend train`` builds.

Every step gets the same batch, which is on the device already, so no loader is measured.
"""

import tempfile
import time
from pathlib import Path

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import move_data_to_device
from torch.autograd import DeviceType
from torch.utils.data import DataLoader

from benchmarks.gpu.setup import build_experiment
from benchmarks.reference_networks import prepare_reference
from pointmend.experiments.trainer import build_trainer
from pointmend.training.callbacks import SeedEachStep
from pointmend.training.cuda_graph import STARTUP_STEP_COUNT
from pointmend.utils.warning_filters import ignore_expected_warnings

MODE_OVERRIDES = {
    "float32": ["hardware.precision=32-true"],
    "eager": [],
    "compiled": ["compile=true"],
    "captured": ["cuda_graph=true"],
    "compiled and captured": ["compile=true", "cuda_graph=true"],
}
MAX_LOSS_RATIO = 0.95  # of the last step's loss to the first one's


class StepRecorder(Callback):
    """Times the steps between the start-up and the last one, whose kernels it counts.

    Attributes:
        record: ``startup_seconds``, ``step_seconds``, ``peak_bytes`` and ``kernel_count``. On a
            CPU the memory is None, and operator calls are counted.
        losses: The sum of the unweighted loss terms, which no ramp changes, of each step.
    """

    def __init__(self, device):
        self.is_cuda = device == "cuda"
        self.record = {}
        self.losses = []
        activities = torch.profiler.ProfilerActivity
        activity = activities.CUDA if self.is_cuda else activities.CPU
        self._profiler = torch.profiler.profile(activities=[activity], acc_events=True)

    def _measure_interval(self):
        """Wait for the device, and return the seconds since the previous call."""
        if self.is_cuda:
            torch.cuda.synchronize()
        previous_time = self._time
        self._time = time.perf_counter()
        return self._time - previous_time

    def on_train_start(self, *_):
        self._time = time.perf_counter()
        if self.is_cuda:
            torch.cuda.reset_peak_memory_stats()

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == STARTUP_STEP_COUNT:
            self.record["startup_seconds"] = self._measure_interval()
        elif trainer.global_step == trainer.max_steps - 1:
            timed_step_count = trainer.global_step - STARTUP_STEP_COUNT
            self.record["step_seconds"] = self._measure_interval() / timed_step_count
            self._profiler.start()

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.global_step == trainer.max_steps:
            self._measure_interval()
            self._profiler.stop()
            device_type = DeviceType.CUDA if self.is_cuda else DeviceType.CPU
            events = self._profiler.events()
            self.record["kernel_count"] = sum(event.device_type == device_type for event in events)
            self.record["peak_bytes"] = torch.cuda.max_memory_allocated() if self.is_cuda else None
        if trainer.global_step in (1, trainer.max_steps):
            self.losses.append(sum(module.latest_terms.values()).item())


class ReferenceModule(LightningModule):
    """Trains the weights of ``module`` through the reference implementation of ``model``."""

    def __init__(self, model, module):
        super().__init__()
        self.network = module.network.train()
        self.label_names = sorted(module.network.labellers)
        self.predict_stages, self.compute_loss, self.optimizer = prepare_reference(model, module)

    def training_step(self, batch):
        labels = {name: batch.extras[name] for name in self.label_names}
        stages = self.predict_stages(batch.partial)
        loss = self.compute_loss(stages, batch.complete, **labels)
        self.latest_terms = {"loss": loss.detach()}
        return loss

    def configure_optimizers(self):
        return self.optimizer


def fit_model(model, mode, device, overrides, step_count):
    """Train for ``step_count`` steps, and return the ``StepRecorder`` and the batch size.

    ``mode`` is a key of ``MODE_OVERRIDES``, or ``"reference"``: float32 with torch's defaults, in a
    Trainer that logs nothing.
    """
    overrides = [
        f"hardware.accelerator={device}",
        f"optim.steps={step_count}",
        "trainer.enable_progress_bar=false",
        "++trainer.limit_val_batches=0",
        "++trainer.enable_checkpointing=false",
        *overrides,
        *MODE_OVERRIDES.get(mode, []),
    ]
    config, module, batch = build_experiment(model, overrides)
    batches = [move_data_to_device(batch, device)] * step_count
    loader = DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)
    recorder = StepRecorder(device)
    with tempfile.TemporaryDirectory() as directory, ignore_expected_warnings():
        if mode == "reference":
            module = ReferenceModule(model, module)
            trainer = Trainer(
                accelerator=device,
                devices=1,
                max_steps=step_count,
                barebones=True,
                callbacks=recorder,
            )
            trainer.fit(module, loader)
        else:
            trainer = build_trainer(config, [SeedEachStep(0), recorder], Path(directory))
            trainer.fit(module, loader, val_dataloaders=loader)
    return recorder, len(batch.partial)


def check_training(model, device, overrides, modes, step_count):
    """Yield a record for each of ``modes``, which passes if the training lowers the loss."""
    for mode in modes:
        recorder, _ = fit_model(model, mode, device, overrides, step_count)
        first_loss, last_loss = recorder.losses
        yield {
            "section": "training",
            "model": model,
            "mode": mode,
            "first_loss": first_loss,
            "last_loss": last_loss,
            "startup_seconds": recorder.record["startup_seconds"],
            "passed": last_loss < MAX_LOSS_RATIO * first_loss,
        }


def time_steps(model, device, overrides, modes, step_count):
    """Yield a record for each of ``modes``, with the time, memory and kernel count of a step."""
    for mode in modes:
        recorder, batch_size = fit_model(model, mode, device, overrides, step_count)
        labels = {"section": "steps", "model": model, "mode": mode, "batch_size": batch_size}
        yield labels | recorder.record
