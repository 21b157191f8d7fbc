"""The replay buffer: reuse counts, seeding, resuming and DDP."""

from collections import Counter
from functools import partial
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn

from pointmend.data.replay import ReplayBuffer
from pointmend.errors import InputError
from pointmend.training import CompletionModule
from pointmend.training.cuda_graph import STARTUP_STEP_COUNT
from tests.data.helpers import IndexDataModule, IndexSource, simulate_process_group
from tests.training.cuda_graph.emulation import emulate_cuda_graphs


def make_data(shape_count=12, **options):
    defaults = {"batch_size": 4, "input_points": 8, "replay_repeats": 3, "replay_capacity": 24}
    return IndexDataModule((5, 6) * (shape_count // 2), **defaults | options)


def load_epochs(data, epoch_count):
    loader = data.train_dataloader()
    return [batch for _ in range(epoch_count) for batch in loader]


def list_sample_keys(batches):
    """Identify each sample by its random scan."""
    return [cloud.numpy().tobytes() for batch in batches for cloud in batch.partial]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(2, 4), st.integers(1, 5), st.integers(0, 5))
def test_replay_uses_each_sample_of_the_plain_loader_exactly_repeats_times(
    repeats, batch_size, spare_chunk_count
):
    capacity = (repeats + spare_chunk_count) * batch_size
    options = {"shape_count": 14, "batch_size": batch_size, "replay_capacity": capacity}
    stream = list_sample_keys(load_epochs(make_data(**options, replay_repeats=1), 8))
    batches = load_epochs(make_data(**options, replay_repeats=repeats), 8 * repeats)

    use_counts = Counter(list_sample_keys(batches))
    # The first samples enter the ring behind some of the read offsets.
    assert {use_counts[key] for key in stream[capacity:]} == {repeats}
    for batch in batches:
        assert len(set(list_sample_keys([batch]))) == batch_size
        assert torch.equal(batch.complete[:, 0, 0].long(), batch.number)
        assert torch.equal(batch.complete_lengths, 5 + batch.number % 2)


def test_replay_keeps_the_epoch_length_and_mixes_each_batch_anew():
    batches = load_epochs(make_data(), 10)
    assert len(batches) == 10 * len(make_data(replay_repeats=1).train_dataloader())
    assert len({frozenset(list_sample_keys([batch])) for batch in batches}) == len(batches)


def test_replay_batches_depend_on_the_seed_but_not_on_the_worker_count():
    expected = load_epochs(make_data(), 3)
    torch.testing.assert_close(load_epochs(make_data(num_workers=1), 3), expected)
    assert list_sample_keys(load_epochs(make_data(seed=1), 3)) != list_sample_keys(expected)


def test_replay_on_two_ranks_splits_the_batches_of_one_process(monkeypatch):
    expected = load_epochs(make_data(global_batch_size=4), 4)
    for rank in range(2):
        simulate_process_group(monkeypatch, world_size=2, rank=rank)
        batches = load_epochs(make_data(global_batch_size=4), 4)
        for batch, global_batch in zip(batches, expected, strict=True):
            assert torch.equal(batch.partial, global_batch.partial[rank::2])


def train_linear_network(checkpoint_directory, checkpoint_path=None, cuda_graph=False):
    torch.manual_seed(0)
    optimizer = partial(torch.optim.Adam, lr=0.1, fused=True)
    module = CompletionModule(nn.Linear(3, 3), optimizer=optimizer, cuda_graph=cuda_graph)
    trainer = Trainer(
        accelerator="cpu",
        max_steps=11,
        limit_val_batches=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=ModelCheckpoint(
            checkpoint_directory, "{step}", every_n_train_steps=1, save_top_k=-1
        ),
    )
    trainer.fit(module, make_data(), ckpt_path=checkpoint_path)
    return module


@pytest.mark.filterwarnings("ignore:Checkpoint directory .* exists")
def test_trainer_resumed_with_replay_reaches_the_weights_of_an_uninterrupted_run(tmp_path):
    expected = train_linear_network(tmp_path)
    for step in (3, 5, 7):  # at the end of an epoch, and within one
        resumed = train_linear_network(tmp_path, tmp_path / f"step={step}.ckpt")
        torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_trainer_with_replay_keeps_the_buffer_across_epochs(tmp_path):
    with patch.object(IndexSource, "scan", autospec=True, side_effect=IndexSource.scan) as scan:
        train_linear_network(tmp_path)
    assert scan.call_count == 24 + 3 * 4  # the capacity, and a batch before steps 3, 6 and 9


def test_cuda_graph_replays_every_batch_of_the_buffer_with_eager_results(monkeypatch, tmp_path):
    expected = train_linear_network(tmp_path / "eager")
    emulate_cuda_graphs(monkeypatch)
    actual = train_linear_network(tmp_path / "captured", cuda_graph=True)
    assert actual.captured_step.replay_count == 11 - STARTUP_STEP_COUNT
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_replay_capacity_below_repeats_batches_raises():
    with pytest.raises(InputError, match=r"replay_capacity must be at least 12, .* got 11"):
        make_data(replay_capacity=11).train_dataloader()


def test_replay_buffer_write_with_an_undeclared_extra_raises():
    batch = next(iter(make_data().train_dataloader()))
    buffer = ReplayBuffer(batch, 8, torch.device("cpu"))
    with pytest.raises(InputError, match=r"extras.colors was None and then \(8, 3\)"):
        buffer.write(0, batch._replace(extras={"colors": batch.partial}))


@pytest.mark.gpu
def test_replay_on_cuda_yields_the_cpu_batches_on_the_device():
    data = make_data(num_workers=2)
    data.trainer = Trainer(accelerator="cuda", devices=1, logger=False)
    batches = load_epochs(data, 4)
    assert all(batch.partial.is_cuda for batch in batches)
    torch.testing.assert_close(batches, load_epochs(make_data(), 4), check_device=False)
