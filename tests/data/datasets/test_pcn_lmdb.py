"""PCN's original LMDB files."""

import os
import pickle

import msgpack
import pytest
import torch
from torch.utils.data import DataLoader

from pointmend.data import PCNDataModule
from pointmend.data.batch import collate_samples
from pointmend.errors import InputError
from tests.data.dataset_files import replace_keeping_mtime, write_lmdb, write_pcn_original
from tests.processes import START_METHOD


@pytest.fixture
def root(tmp_path):
    write_pcn_original(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "start_method", ["fork", pytest.param(START_METHOD, marks=pytest.mark.slow)]
)
def test_lmdb_in_worker_after_parent_opened_it_gives_same_batch(root, start_method):
    dataset = PCNDataModule(root).dataset("train")
    expected = collate_samples([dataset[index] for index in range(24)])
    loader = DataLoader(
        dataset, 24, num_workers=1, collate_fn=collate_samples, multiprocessing_context=start_method
    )
    torch.testing.assert_close(next(iter(loader)), expected)


def test_truncated_lmdb_raises(root):
    path = root / "train.lmdb"
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(InputError, match=r"train\.lmdb: is truncated"):
        PCNDataModule(root).source("train")


def test_file_that_is_no_lmdb_raises_with_its_path(tmp_path):
    (tmp_path / "valid.lmdb").write_text("not a database")
    with pytest.raises(InputError, match=r"valid\.lmdb: "):
        PCNDataModule(tmp_path).source("val")


def test_lmdb_with_pickled_records_raises(tmp_path):
    write_lmdb(tmp_path / "valid.lmdb", [pickle.dumps(["a_b", 1, 2])])
    with pytest.raises(InputError, match="pickle or pyarrow"):
        PCNDataModule(tmp_path).source("val")


@pytest.mark.parametrize("record", [[1, 2, 3], ["a_b", 1, 2], ["a_b", {}, {}]])
def test_lmdb_with_records_of_other_structure_raises_with_its_path(tmp_path, record):
    write_lmdb(tmp_path / "valid.lmdb", [msgpack.packb(record)])
    with pytest.raises(InputError, match=r"valid\.lmdb: "):
        PCNDataModule(tmp_path).source("val").complete(0)


def test_lmdb_changed_with_same_size_and_mtime_is_listed_again(root):
    path = root / "valid.lmdb"
    contents_before = PCNDataModule(root).source("val").contents()
    replace_keeping_mtime(path, path.read_bytes().replace(b"_a-1", b"_c-1"))
    source = PCNDataModule(root).source("val")
    assert source.shapes[0].id == "c-1"
    assert source.contents() != contents_before
