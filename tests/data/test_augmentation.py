"""How augmentation transforms the scan, the target and each kind of extra."""

import numpy as np
import pytest
import torch

from pointmend import ops
from pointmend.data import (
    Augmentation,
    MixedDataModule,
    Shape,
    ShapeNet12DataModule,
    Source,
    VariedDataModule,
)
from pointmend.data.dataset import CompletionDataset
from pointmend.data.source import Drawn, SourceView, merge_extra_kinds
from pointmend.errors import InputError
from tests.data.dataset_files import write_shapenet12_release

POINTS = np.random.default_rng(0).random((6, 3), np.float32)


class SourceWithExtra(Source):
    """One shape with one extra of the given kind, or of an undeclared kind."""

    shapes = (Shape("chair", "0"),)

    def __init__(self, kind, values=POINTS):
        self.extra_kinds = {"extra": kind} if kind else {}
        self.values = values

    def fingerprint(self):
        return None

    def scan(self, *_):
        return POINTS

    def complete(self, *_):
        return POINTS

    def draw(self, *_):
        return Drawn(POINTS, POINTS, {"extra": self.values})


def draw_sample(source, **augmentation):
    view = SourceView(source, [0])
    return CompletionDataset(view, 4, training=True, augment=Augmentation(**augmentation))[0]


def load_augmented_sample(root, split, **augmentation):
    data = ShapeNet12DataModule(root, augment=Augmentation(**augmentation))
    data.request_extras(["edges"])
    return data.dataset(split)[0]


@pytest.mark.slow
def test_augmentation_transforms_scan_target_and_edges_alike_in_training_only(tmp_path):
    write_shapenet12_release(tmp_path)
    settings = {"mirror": 1, "rotation": 90, "scale": 1.5, "dropout": 0.9}
    original = load_augmented_sample(tmp_path, "train")
    augmented = load_augmented_sample(tmp_path, "train", **settings)

    matrix = np.linalg.lstsq(original.complete, augmented.complete)[0]
    assert np.linalg.det(matrix) < 0
    assert matrix[1, 1] != pytest.approx(1)
    assert abs(matrix[0, 2]) > 0.01
    expected_edges = original.extras["edges"] @ matrix
    np.testing.assert_allclose(augmented.extras["edges"], expected_edges, atol=1e-5)
    assert len(augmented.scan) < len(original.scan)
    assert {*map(tuple, augmented.partial.round(4))} <= {*map(tuple, augmented.complete.round(4))}
    assert np.array_equal(
        load_augmented_sample(tmp_path, "val", **settings).partial,
        load_augmented_sample(tmp_path, "val").partial,
    )


@pytest.mark.slow
def test_jitter_perturbs_only_the_scan(tmp_path):
    write_shapenet12_release(tmp_path)
    original = load_augmented_sample(tmp_path, "train")
    noisy = load_augmented_sample(tmp_path, "train", jitter=0.001)
    assert np.array_equal(noisy.complete, original.complete)
    distances = ops.nearest(torch.tensor(noisy.scan)[None], torch.tensor(original.scan)[None])[0]
    assert distances.square().mean().sqrt() == pytest.approx(0.001 * 3**0.5, rel=0.1)


@pytest.mark.parametrize("shape", [(6, 3), (2, 3, 3), (3,)])
@pytest.mark.parametrize("kind", ["points", "directions", "neither"])
def test_declared_extra_follows_mirroring_rotation_and_scale_by_kind(kind, shape):
    values = np.resize(POINTS, shape)
    sample = draw_sample(SourceWithExtra(kind, values), mirror=1, rotation=90, scale=2)
    matrix = np.linalg.lstsq(POINTS, sample.complete)[0]
    scale = matrix[1, 1]
    assert np.linalg.det(matrix) < 0 and abs(scale - 1) > 0.05 and abs(matrix[0, 2]) > 0.05
    expected = {"points": values @ matrix, "directions": values @ matrix / scale, "neither": values}
    np.testing.assert_allclose(sample.extras["extra"], expected[kind], atol=1e-5)


@pytest.mark.parametrize(
    "augmentation", [{"mirror": 0.5}, {"mirror_x": 0.5}, {"rotation": 5}, {"scale": 1.1}]
)
def test_undeclared_extra_with_three_columns_raises_if_frame_changes(augmentation):
    with pytest.raises(InputError, match=r"extra_kinds\['extra'\] must be 'points' or 'dir"):
        draw_sample(SourceWithExtra(None), **augmentation)


def test_undeclared_extra_is_unchanged_where_no_kind_could_apply():
    jittered = draw_sample(SourceWithExtra(None), jitter=0.1)
    mirrored = draw_sample(SourceWithExtra(None, POINTS[:, :2]), mirror=1)
    np.testing.assert_array_equal(jittered.extras["extra"], POINTS)
    np.testing.assert_array_equal(mirrored.extras["extra"], POINTS[:, :2])


@pytest.mark.parametrize(("kind", "values"), [("normals", POINTS), ("points", POINTS[:, :2])])
def test_impossible_extra_kind_raises(kind, values):
    with pytest.raises(InputError, match=f"got '{kind}'"):
        draw_sample(SourceWithExtra(kind, values), mirror=1)


@pytest.mark.slow
def test_built_in_extras_of_mixed_dataset_are_mirrored_as_points():
    def draw_extras(augmentation):
        parts = {"varied": VariedDataModule(24, 1, 1, views=1, complete_points=64)}
        data = MixedDataModule(parts, augment=augmentation)
        data.request_extras(["queries", "inside", "viewpoint", "support"])
        return [sample.extras for sample in data.dataset("train")]

    factors = {"queries": (1, 1, -1), "viewpoint": (1, 1, -1), "support": (1, 1, -1), "inside": 1}
    originals = draw_extras(None)
    assert set().union(*originals) == set(factors)
    for original, mirrored in zip(originals, draw_extras(Augmentation(mirror=1)), strict=True):
        for name, values in original.items():
            np.testing.assert_allclose(mirrored[name], values * factors[name])


def test_merge_extra_kinds_with_conflict_raises():
    sources = [SourceWithExtra(kind) for kind in ("points", None, "neither")]
    assert merge_extra_kinds(sources[:2]) == {"extra": "points"}
    with pytest.raises(InputError, match="both 'points' and 'neither'"):
        merge_extra_kinds(sources)
