"""A network's inputs besides coordinates, from sources and from other loaders."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import default_collate

from pointmend import io
from pointmend.data import Augmentation, FolderDataModule, GeneratedDataModule
from pointmend.data.batch import collate_samples
from pointmend.data.conditions import prepare_batch
from pointmend.data.corruption import Corruption
from pointmend.errors import InputError
from pointmend.geometry.occlusion import Occlusion
from pointmend.structures import PointCloud
from tests.data.conditioned import CATEGORIES, AttributeData, compute_attributes, declare_inputs

AUGMENTATION = Augmentation(mirror=0.5, mirror_x=0.5, rotation=180, scale=1.5, dropout=0.5)
SMALL_GENERATED_DATA = GeneratedDataModule(1, 1, 1, complete_points=64, categories=["chair"])


def load_first_batch(data_module, split, **declarations):
    data_module.adapt_to(declare_inputs(**declarations))
    return next(iter(data_module.loader(split)))


@given(
    seed=st.integers(0, 1000),
    padding=st.sampled_from(["random", "zeros", "cyclic"]),
    uses_columns=st.booleans(),
)
def test_point_inputs_follow_their_points_through_augmentation(seed, padding, uses_columns):
    data_module = AttributeData(seed=seed, augment=AUGMENTATION)
    data_module.uses_columns = uses_columns
    attributes = ("normals", "color") if uses_columns else ("normals",)

    batch = load_first_batch(
        data_module, "train", input_attributes=attributes, conditions=("color",), padding=padding
    )

    normals, colors = compute_attributes(batch.partial[..., :3].numpy())
    expected = np.concatenate([normals, colors][: len(attributes)], axis=2)
    np.testing.assert_allclose(batch.partial[..., 3:], expected, atol=1e-5)
    np.testing.assert_allclose(batch.extras["color"], colors, atol=1e-5)
    assert batch.scan.shape[2] == 3


def test_point_inputs_follow_their_points_through_corruption():
    data_module = AttributeData(corruption=Corruption(keep_fraction=0.5, rotation=180))

    batch = load_first_batch(data_module, "val", conditions=("normals",))

    expected, _ = compute_attributes(batch.partial.numpy())
    np.testing.assert_allclose(batch.extras["normals"], expected, atol=1e-5)


def test_conditions_do_not_change_the_coordinates_of_samples():
    plain = load_first_batch(AttributeData(augment=AUGMENTATION), "train")
    conditioned = load_first_batch(
        AttributeData(augment=AUGMENTATION), "train", conditions=("normals", "image")
    )

    assert torch.equal(conditioned.partial, plain.partial)
    assert plain.extras == {}


@pytest.mark.parametrize("occlusion", [None, Occlusion(ratio=0.25)])
def test_validation_batch_keeps_integers_and_text(occlusion):
    names = ("tokens", "caption", "image")
    extras = load_first_batch(AttributeData(occlusion=occlusion), "val", conditions=names).extras

    assert extras["tokens"].tolist() == [[0, 2**40], [1, 2**40]]
    assert extras["caption"] == ["a lamp", "a lamp"]
    assert (extras["image"].dtype, extras["image"].shape) == (torch.float32, (2, 3, 2, 2))


@pytest.mark.parametrize(("names", "expected"), [((), 2), (("03636649", "car"), 0)])
def test_category_indexes_training_categories_in_split_with_fewer(names, expected):
    batch = load_first_batch(AttributeData(), "val", conditions=("category",), category_names=names)

    assert batch.extras["category"].tolist() == [expected] * 2


def test_unnamed_channels_are_resampled_with_their_points_but_never_rotated():
    data_module = AttributeData(augment=AUGMENTATION)
    data_module.uses_columns = True

    partial = load_first_batch(data_module, "val").partial.numpy()

    np.testing.assert_allclose(partial[..., 3:6], compute_attributes(partial[..., :3])[0])
    with pytest.raises(InputError, match="input_attributes"):
        load_first_batch(data_module, "train")


def test_replay_buffer_keeps_channels_and_conditions():
    data_module = AttributeData(batch_size=2, replay_repeats=2, replay_capacity=4)
    data_module.adapt_to(declare_inputs(input_attributes=("normals",), conditions=("category",)))

    batch = next(iter(data_module.train_dataloader()))

    assert (batch.partial.shape, batch.scan.shape) == ((2, 16, 6), (2, 16, 3))
    assert torch.equal(batch.extras["category"], batch.number // 2)


@pytest.mark.parametrize(
    ("data_module", "split", "declarations", "message"),
    [
        (AttributeData(), "test", {"conditions": ("category",)}, "car, chair, lamp, got 'bed'"),
        (AttributeData(), "val", {"conditions": ("depth",)}, "needs 'depth'"),
        (AttributeData(), "val", {"conditions": "image"}, "tuple of strings"),
        (AttributeData(), "val", {"input_attributes": ("image",)}, "a row for each point"),
        (AttributeData(occlusion=Occlusion(0.25)), "val", {"conditions": ("color",)}, "occlusion"),
        (SMALL_GENERATED_DATA, "val", {"conditions": ("inside",)}, "needs 'inside'"),
    ],
)
def test_dataset_without_an_input_raises(data_module, split, declarations, message):
    with pytest.raises(InputError, match=message):
        load_first_batch(data_module, split, **declarations)


def test_folder_provides_scan_attributes_and_condition_files(tmp_path):
    directions = compute_attributes(np.random.default_rng(0).normal(size=(60, 3)))[0]
    sphere = np.concatenate([directions, -directions]).astype(np.float32)
    colors = np.where(sphere[:, 2:] > 0, 255, 0).astype(np.uint8).repeat(3, 1)
    for directory in ("conditions/image/ball", "conditions/text/ball", "conditions/caption/ball"):
        (tmp_path / "test" / directory).mkdir(parents=True)
    io.write_points(tmp_path / "test/complete/ball/a.ply", sphere * 5 + 100)
    scan = PointCloud(sphere * 5 + 100, {"normal": sphere, "color": colors})
    io.write_cloud(tmp_path / "test/partial/ball/a.ply", scan)
    Image.new("RGB", (4, 2), (255, 0, 0)).save(tmp_path / "test/conditions/image/ball/a.png")
    np.save(tmp_path / "test/conditions/text/ball/a.npy", np.arange(5.0))
    (tmp_path / "test/conditions/caption/ball/a.txt").write_text("a ball\n")
    data_module = FolderDataModule(tmp_path, complete_points=50, up="z")

    names = ("normal", "colors", "image", "text", "caption")
    batch = load_first_batch(data_module, "test", conditions=names)

    points = batch.partial.numpy()
    np.testing.assert_allclose(batch.extras["normal"], compute_attributes(points)[0], atol=1e-4)
    np.testing.assert_array_equal(batch.extras["colors"][..., 0], points[..., 1] > 0)
    assert batch.extras["image"].sum((2, 3)).tolist() == [[8, 0, 0]]
    assert batch.extras["text"].tolist() == [[0, 1, 2, 3, 4]]
    assert batch.extras["caption"] == ["a ball"]
    (tmp_path / "test/conditions/text/ball/a.npy").unlink()
    with pytest.raises(InputError, match=r"text/ball/a: no such file"):
        data_module.dataset("test").check_inputs()


def test_prepare_batch_appends_attributes_and_converts_conditions():
    network = declare_inputs(
        input_attributes=("intensity",), conditions=("category", "text"), category_names=CATEGORIES
    )
    sample = {"partial": np.zeros((4, 3)), "intensity": np.ones(4), "text": np.ones(2)}

    batch = prepare_batch(default_collate([sample | {"category": "03001627"}]), network)

    assert batch.partial.tolist() == [[[0, 0, 0, 1]] * 4]
    assert batch.extras["category"].tolist() == [1]
    assert batch.extras["text"].dtype == torch.float32


def test_prepare_batch_keeps_one_hot_category():
    entries = {"partial": torch.zeros(2, 4, 3), "category": torch.eye(2)}

    batch = prepare_batch(entries, declare_inputs(conditions=("category",)))

    assert torch.equal(batch.extras["category"], torch.eye(2))
    assert batch.category.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("batch", "names", "message"),
    [
        (torch.zeros(1, 4, 3), (), "the batch has only"),
        (torch.zeros(1, 3, 40), (), r"\(B, N, 3\)"),
        ((["car"], ["a"], torch.zeros(1, 4, 3)), (), "set category_names"),
        (collate_samples([AttributeData().dataset("val")[0]]), CATEGORIES, "adapt_to"),
    ],
)
def test_prepare_batch_without_usable_category_raises(batch, names, message):
    with pytest.raises(InputError, match=message):
        prepare_batch(batch, declare_inputs(conditions=("category",), category_names=names))
