"""The loaders of a DataModule: batch sizes, resuming and workers."""

import sys
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment

from pointmend.data import GeneratedDataModule
from pointmend.data import module as data_module
from pointmend.errors import InputError
from tests.data.helpers import simulate_process_group


def make_data(**options):
    sizes = {"views": 1, "complete_points": 64, "input_points": 16, "categories": ["chair"]}
    return GeneratedDataModule(16, 3, 5, **sizes, **options)


def test_indivisible_global_batch_size_raises_in_training_only(monkeypatch):
    simulate_process_group(monkeypatch, world_size=3, rank=0)
    data = make_data(global_batch_size=8)
    assert data.val_dataloader().batch_size == 2
    with pytest.raises(InputError, match="global_batch_size=8 is not divisible by 3"):
        data.train_dataloader()


def test_loader_resumed_on_four_ranks_continues_with_the_same_global_batches(monkeypatch):
    data = make_data(global_batch_size=4)
    batches = iter(data.train_dataloader())
    next(batches)
    state = data.state_dict()
    expected = [sorted(batch.number.tolist()) for batch in batches]

    indices_by_rank = []
    for rank in range(4):
        simulate_process_group(monkeypatch, world_size=4, rank=rank)
        data.load_state_dict(state)
        indices_by_rank.append([batch.number.item() for batch in data.train_dataloader()])

    assert [sorted(indices) for indices in zip(*indices_by_rank, strict=True)] == expected


def test_loader_resumed_within_epoch_at_another_batch_size_raises():
    data = make_data(batch_size=4)
    next(iter(data.train_dataloader()))
    resumed = make_data(batch_size=8)
    resumed.load_state_dict(data.state_dict())
    with pytest.raises(InputError, match="global batch size of 4, not 8"):
        next(iter(resumed.train_dataloader()))


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_loader_workers_serve_a_class_that_cannot_be_imported():
    class NotebookData(GeneratedDataModule):
        def source(self, split):
            source = super().source(split)
            source.unpicklable = lambda: None
            return source

    sizes = {"views": 1, "complete_points": 64, "categories": ["chair"]}
    in_workers, in_process = (
        list(NotebookData(16, 3, 5, num_workers=count, **sizes).train_dataloader())
        for count in (1, 0)
    )
    torch.testing.assert_close(in_workers, in_process)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("cluster_class", "core_count", "cpus_per_task", "expected"),
    [
        (LightningEnvironment, 24, None, 5),
        (SLURMEnvironment, 6, None, 5),
        (SLURMEnvironment, 24, "4", 3),
        (LightningEnvironment, 64, None, 15),
        (LightningEnvironment, 2, None, 1),
    ],
)
def test_default_worker_count_divides_cores_among_four_gpus_once(
    monkeypatch, cluster_class, core_count, cpus_per_task, expected
):
    monkeypatch.setattr(data_module, "count_usable_cores", lambda: core_count)
    if cpus_per_task:
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", cpus_per_task)
    data = make_data(batch_size=1)
    strategy = SimpleNamespace(
        root_device=torch.device("cuda"), cluster_environment=cluster_class()
    )
    data.trainer = SimpleNamespace(strategy=strategy, num_devices=4)
    assert data.train_dataloader().num_workers == expected
    assert data.train_dataloader().pin_memory
    assert data.val_dataloader().num_workers == min(expected, 3)  # one for each batch


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("occlusion", 0.5, "an Occlusion, got 0.5; set any of occlusion.ratio, occlusion.radius"),
        ("augment", True, "an Augmentation, got True; set any of augment.mirror"),
        ("edges", 100, "an EdgeLabeller, got 100; set any of edges.k"),
    ],
)
def test_plain_value_for_a_settings_object_raises(name, value, expected):
    with pytest.raises(InputError, match=f"{name} must be {expected}"):
        make_data(**{name: value})
