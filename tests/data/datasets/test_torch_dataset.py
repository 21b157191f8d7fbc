"""``TorchDataModule``, on a dataset in the style of PoinTr's."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pointmend.data import TorchDataModule
from pointmend.errors import InputError
from tests.data.conditioned import PoinTrDataset, declare_inputs


def test_shapes_have_category_names_and_unique_ids():
    shapes = TorchDataModule(test=DataLoader(PoinTrDataset())).dataset("test").source.shapes

    assert [shape[:2] for shape in shapes] == [
        ("car", "model0"),
        ("car", "model0#1"),
        ("car", "model1"),
        ("chair", "model1"),
    ]


def test_random_items_are_reproducible_and_pair_scan_with_target():
    dataset = TorchDataModule(train=PoinTrDataset(mirror=True)).dataset("train")
    initial_state = random.getstate()

    samples = [dataset[0, epoch] for epoch in range(8)]

    assert {np.sign(sample.complete[0, 0]) for sample in samples} == {-1, 1}
    for epoch, sample in enumerate(samples):
        np.testing.assert_array_equal(sample.scan, sample.complete[:16])
        np.testing.assert_array_equal(sample.complete, dataset[0, epoch].complete)
    assert random.getstate() == initial_state


def test_dict_items_keep_integer_categories_and_conditions():
    items = [
        {"input": torch.zeros(4, 3), "gt": torch.ones(8, 3), "category": label, "text": [0.5]}
        for label in (10, 2)
    ]
    data_module = TorchDataModule(test=items)
    data_module.adapt_to(declare_inputs(conditions=("category", "text")))

    batch = next(iter(data_module.loader("test")))

    assert batch.extras["category"].tolist() == [10, 2]
    assert batch.extras["text"].tolist() == [[0.5], [0.5]]


def test_origin_has_constructor_arguments_but_no_dataset():
    origin = TorchDataModule(test=[torch.zeros(4, 3)], categories=["car"]).origin()

    assert origin["settings"]["categories"] == ["car"]
    assert not origin["settings"].keys() & {"test", "splits", "convention"}


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (None, "set data.test"),
        ("PCN", "must be a torch Dataset"),
        (DataLoader(PoinTrDataset(), collate_fn=list), "collate_fn or sampler"),
        (DataLoader(PoinTrDataset(), sampler=[0]), "collate_fn or sampler"),
        ([(torch.zeros(3, 16), torch.zeros(3, 32))], "of item 0 must be"),
    ],
)
def test_unusable_dataset_raises(dataset, message):
    with pytest.raises(InputError, match=message):
        TorchDataModule(test=dataset).dataset("test")
