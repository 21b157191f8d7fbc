"""``Batch``, ``SampleSpec``, and the DataModules' constructors."""

import inspect

import pytest

from pointmend import data
from pointmend.data import FolderDataModule, GeneratedDataModule
from pointmend.data.batch import SampleSpec
from pointmend.io import write_points
from tests.helpers import sample_chair_clouds


def test_loader_with_targets_of_different_sizes_reports_their_lengths(tmp_path):
    for index, size in enumerate((40, 60, 500)):
        write_points(tmp_path / f"train/complete/{index}.npy", sample_chair_clouds(1, size)[0])
    write_points(tmp_path / "val/complete/3.npy", sample_chair_clouds(1, 50)[0])
    batch = next(iter(FolderDataModule(tmp_path, views=1, target_points=100).loader("train")))
    assert batch.target_lengths.tolist() == [40, 60, 100]


@pytest.mark.parametrize(("input_points", "expected"), [(None, 24), (9, 9)])
def test_set_sample_spec_configures_open_and_later_splits(input_points, expected):
    sizes = {"views": 1, "complete_points": 64, "input_points": input_points}
    data_module = GeneratedDataModule(1, 1, 1, categories=["chair"], **sizes)
    open_dataset = data_module.dataset("val")

    data_module.set_sample_spec(SampleSpec(24, "zeros"))

    for dataset in (open_dataset, data_module.dataset("test")):
        assert dataset[0].partial.shape == (expected, 3)
        assert dataset.padding == "zeros"


@pytest.mark.parametrize("name", [name for name in data.__all__ if name.endswith("DataModule")])
def test_data_module_signature_lists_shared_arguments(name):
    parameters = inspect.signature(getattr(data, name)).parameters
    assert {"batch_size", "categories"} <= set(parameters)
    assert "options" not in parameters
