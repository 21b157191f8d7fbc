"""``data.corruption``."""

import json

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pointmend.cli.main import main
from pointmend.data import Corruption
from pointmend.errors import InputError
from pointmend.evaluation.evaluator import evaluate
from pointmend.experiments.config.groups import CONFIG_DIRECTORY
from tests.data.helpers import QUIET_CPU_RUN, IndexDataModule, build_small_data
from tests.figures import skip_drawing

SCAN = np.random.default_rng(0).uniform(-0.3, 0.3, (4000, 3)).astype(np.float32)
ALL_CORRUPTIONS = Corruption(noise=0.01, keep_fraction=0.5, rotation=90, outlier_fraction=0.1)


def corrupt_scan(**settings):
    (scan,) = Corruption(**settings).apply(SCAN, rng=np.random.default_rng(1))
    return scan


def test_noise_has_standard_deviation_and_levels_share_random_numbers():
    offsets = corrupt_scan(noise=0.02) - SCAN
    np.testing.assert_allclose(offsets.std(0), 0.02, rtol=0.05)
    np.testing.assert_allclose(corrupt_scan(noise=0.01) - SCAN, offsets / 2, atol=1e-7)


def test_keep_fraction_selects_nested_subsets():
    quarter = set(map(tuple, corrupt_scan(keep_fraction=0.25)))
    half = set(map(tuple, corrupt_scan(keep_fraction=0.5)))
    assert (len(quarter), len(half)) == (1000, 2000)
    assert quarter < half < set(map(tuple, SCAN))


def test_outlier_fraction_replaces_points_with_uniform_ones():
    scan = corrupt_scan(outlier_fraction=0.25)
    outliers = scan[(scan != SCAN).any(1)]
    assert len(outliers) == 1000
    assert np.abs(outliers).max() <= 0.5
    np.testing.assert_allclose(outliers.std(0), 12**-0.5, rtol=0.05)


def test_rotation_turns_scan_and_target_about_up_axis_within_limit():
    angles = []
    for seed in range(100):
        axes = np.eye(3, dtype=np.float32)
        scan, target = Corruption(rotation=30).apply(axes, axes, rng=np.random.default_rng(seed))
        np.testing.assert_array_equal(scan, target)
        np.testing.assert_array_equal(scan[1], (0, 1, 0))
        angles.append(np.degrees(np.arctan2(scan[0, 2], scan[0, 0])))
    assert -30 <= min(angles) < -25 and 25 < max(angles) <= 30


@given(st.integers(1, 30), st.floats(0.001, 1), st.floats(0, 1), st.sampled_from([0, 180]))
def test_apply_keeps_arguments_dtype_and_further_channels(
    point_count, keep_fraction, outlier_fraction, rotation
):
    scan = np.column_stack([SCAN[:point_count], np.arange(point_count, dtype=np.float32)])
    original = scan.copy()
    corruption = Corruption(0.01, keep_fraction, rotation, outlier_fraction)
    (result,) = corruption.apply(scan, rng=np.random.default_rng(0))
    np.testing.assert_array_equal(scan, original)
    assert result.shape == (max(1, round(keep_fraction * point_count)), 4)
    assert result.dtype == np.float32
    assert len(set(result[:, 3]) & set(range(point_count))) == len(result)


@pytest.mark.parametrize(
    ("name", "value"),
    [("noise", -1), ("keep_fraction", 0), ("keep_fraction", 50), ("rotation", "yes")],
)
def test_invalid_setting_raises_with_its_key(name, value):
    with pytest.raises(InputError, match=f"corruption.{name} must be"):
        Corruption(**{name: value})


def test_data_module_corrupts_test_but_not_training_or_validation_batches():
    clean = IndexDataModule((9,) * 8, input_points=16)
    corrupted = IndexDataModule((9,) * 8, input_points=16, corruption=ALL_CORRUPTIONS)
    for stage, is_unchanged in ("train", True), ("val", True), ("test", False):
        first, second = (
            next(iter(getattr(data, f"{stage}_dataloader")())) for data in (clean, corrupted)
        )
        assert torch.equal(first.partial, second.partial) == is_unchanged
    assert not any(key.startswith("corruption") for key in corrupted.origin()["settings"])


def test_sample_depends_on_its_id_and_test_seed_but_not_on_other_samples():
    def draw_sample(shape_count, test_seed):
        data = IndexDataModule((9,) * shape_count, corruption=ALL_CORRUPTIONS, test_seed=test_seed)
        return list(data.dataset("test"))[2]

    np.testing.assert_array_equal(draw_sample(3, 0).partial, draw_sample(5, 0).partial)
    assert not np.allclose(draw_sample(3, 0).complete, draw_sample(3, 1).complete)


@pytest.mark.slow
def test_evaluate_saves_rotated_predictions_in_frame_of_dataset(tmp_path):
    data = build_small_data(corruption=Corruption(rotation=180))
    results = evaluate(torch.nn.Identity(), data, folder=tmp_path, save_predictions=True)
    assert results["corruption"] == {"rotation": 180}
    for rescored_data in data, build_small_data():
        rescored = evaluate(tmp_path / "predictions", rescored_data)
        assert rescored["cd_l1"] == pytest.approx(results["cd_l1"], rel=1e-4)


@pytest.mark.parametrize("path", sorted(CONFIG_DIRECTORY.glob("ablation/robustness_*.yaml")))
def test_grid_starts_without_corruption_and_plots_its_key(path):
    grid = yaml.safe_load(path.read_text())
    ((key, levels),) = grid["hydra"]["sweeper"]["params"].items()
    name = key.removeprefix("data.corruption.")
    first, *others = (Corruption(**{name: float(level)}) for level in levels.split(","))
    assert not first and all(others)
    assert grid["plot"]["x"] == key


@pytest.mark.slow
@skip_drawing()
def test_grid_evaluates_checkpoint_at_each_level(tmp_path, best_checkpoint):
    grid = ("ablation=robustness_noise", "data.corruption.noise=0,0.05", "data.test_shapes=1")
    arguments = (*grid, *QUIET_CPU_RUN, f"ckpt={best_checkpoint}", f"run_dir={tmp_path}")
    assert main(["evaluate", *arguments]) == 0
    results = [json.loads(path.read_text()) for path in tmp_path.glob("*/metrics.json")]
    clean, noisy = sorted(results, key=lambda result: "corruption" in result)
    assert noisy["corruption"] == {"noise": 0.05}
    assert noisy["scan_alone"]["f_score"] < clean["scan_alone"]["f_score"]
