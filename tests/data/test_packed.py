"""The packed cache follows changes of the dataset's files."""

import os

import numpy as np
import pytest

from pointmend import io
from pointmend.data import PCNDataModule
from pointmend.errors import InputError
from tests.data.dataset_files import replace_keeping_mtime, write_pcn_shapenet_completion


@pytest.fixture
def root(tmp_path):
    write_pcn_shapenet_completion(tmp_path)
    return tmp_path


def test_packed_source_reads_files_once_and_replaces_cache_after_change(root, monkeypatch):
    first = PCNDataModule(root).source("test")
    with monkeypatch.context() as patch:
        patch.setattr(io, "read_points", None)
        assert PCNDataModule(root).source("test").fingerprint() == first.fingerprint()
    io.write_points(root / "test/complete/03001627/b.pcd", np.ones((21, 3)))
    del first  # releases its lease on the old cache
    second = PCNDataModule(root).source("test")
    assert second.complete(2).tolist() == [[1, 1, 1]] * 21
    assert list(second.cache.path.parent.glob("*.h5")) == [second.cache.path]


def test_packed_file_changed_with_same_size_and_mtime_is_read_again(root):
    path = root / "test/complete/03001627/b.pcd"
    before = PCNDataModule(root).source("test")
    replace_keeping_mtime(path, path.read_bytes().replace(b"\n0.01999", b"\n0.71999"))
    after = PCNDataModule(root).source("test")
    np.testing.assert_allclose(after.complete(2)[:, 0], 0.72)
    assert after.contents() != before.contents()


def test_outdated_cache_is_kept_while_another_source_reads_it(root):
    reading_source = PCNDataModule(root).source("train")
    os.utime(next(root.glob("train/complete/*/*")), (1, 1))
    rebuilt_source = PCNDataModule(root).source("train")
    np.testing.assert_array_equal(reading_source.complete(0), rebuilt_source.complete(0))
    cache_directory = reading_source.cache.path.parent
    del reading_source
    PCNDataModule(root).source("train")
    assert len(list(cache_directory.glob("*.h5"))) == 1


def test_corrupt_cache_raises_once_and_is_then_rebuilt(root):
    source = PCNDataModule(root).source("train")
    expected = source.complete(0)
    cache_path = source.cache.path
    del source  # closes the file, or HDF5 would answer from memory
    contents = cache_path.read_bytes()
    first_points = expected[:2].tobytes()
    assert first_points in contents
    flipped = bytes(byte ^ 0x11 for byte in first_points)
    cache_path.write_bytes(contents.replace(first_points, flipped, 1))

    with pytest.raises(InputError, match=r"\.h5: this cache is corrupt.*run again"):
        PCNDataModule(root).source("train").complete(0)
    np.testing.assert_array_equal(PCNDataModule(root).source("train").complete(0), expected)
