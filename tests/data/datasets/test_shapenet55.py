"""``data=shapenet55``."""

import re

import numpy as np
import pytest
import torch

from pointmend import io, ops
from pointmend.data import ShapeNet55DataModule
from pointmend.evaluation.evaluator import evaluate
from pointmend.evaluation.formatting import print_results
from tests.data.dataset_files import write_shapenet55
from tests.data.helpers import run_job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("difficulty", "removed_count"), [("easy", 2048), ("median", 4096), ("hard", 6144)]
)
def test_test_split_crops_each_shape_from_eight_corners(tmp_path, difficulty, removed_count):
    write_shapenet55(tmp_path)
    dataset = ShapeNet55DataModule(tmp_path, difficulty=difficulty).dataset("test")
    assert len(dataset) == 3 * 8
    assert dataset.source.shapes[7].id == "id-3_7"  # the view from (-1, -1, -1)

    stored = np.load(tmp_path / "shapenet_pc" / "02691156-id-3.npy")
    centered = stored - stored.mean(0)
    unit_ball = centered / np.linalg.norm(centered, axis=1).max()
    sample = dataset[7]
    np.testing.assert_allclose(dataset.source.restore(7, sample.complete), unit_ball, atol=1e-6)
    crop_radius = np.sort(np.linalg.norm(unit_ball + 1, axis=1))[removed_count]
    assert sample.scan.shape == (2048, 3)
    assert np.linalg.norm(2 * sample.scan + 1, axis=1).min() == pytest.approx(crop_radius, abs=1e-5)


@pytest.mark.slow
def test_all_difficulties_equal_their_separate_evaluations(tmp_path, capsys):
    write_shapenet55(tmp_path)

    def evaluate_difficulty(difficulty):
        data = ShapeNet55DataModule(tmp_path, 34, difficulty, input_points=256)
        return evaluate(torch.nn.Identity(), data)

    results = evaluate_difficulty("all")
    separate = {name: evaluate_difficulty(name) for name in ("easy", "median", "hard")}
    assert (results["samples"], results["expected_samples"]) == (24, 24)
    for score in ("cd_l2", "f_score"):
        expected = [separate_results[score] for separate_results in separate.values()]
        for scores in results, results["per_category"]["airplane"]:
            actual = [scores["per_difficulty"][name][score] for name in separate]
            assert actual == pytest.approx(expected)
            assert scores[score] == pytest.approx(np.mean(expected))

    print_results(results)
    output = capsys.readouterr().out
    assert re.search("CD-S +CD-M +CD-H +CD-Avg +F-score", output)
    cells = [f"{scores['cd_l2'] * 1000:.2f}" for scores in (*separate.values(), results)]
    assert re.search(" +".join(["mean", "24", *cells]), output)


@pytest.mark.slow
def test_evaluate_scores_and_saves_at_unit_ball_scale(tmp_path, best_checkpoint):
    root = tmp_path / "data"
    write_shapenet55(root)
    dataset = ("data=shapenet55", f"data.root={root}", "data.subset=34", "split=novel")
    results = run_job(
        "evaluate", tmp_path / "run", f"ckpt={best_checkpoint}", *dataset, "save_predictions=true"
    )
    assert list(results["per_category"]) == ["02747177"]

    source = ShapeNet55DataModule(root).source("novel")
    directory = tmp_path / "run/predictions/02747177"
    predictions = np.stack([io.read_points(directory / f"{s.id}.ply") for s in source.shapes])
    targets = np.stack([2 * source.complete(index) for index in range(16)])
    expected = ops.chamfer(torch.tensor(predictions), torch.tensor(targets), "l2")
    assert results["cd_l2"] == pytest.approx(expected.mean().item(), rel=1e-5)
