"""The papers' scores appear only beside evaluations that follow their protocol."""

from importlib.resources import files

import numpy as np
import pytest

from pointmend.report.quotes.parsing import HEADLINE_SCORE, parse_quotes
from pointmend.report.quotes.published import find_published_rows, find_published_scores
from pointmend.report.runs import Evaluation, Run

SHAPENET12_CONFIG = {
    "data.unseen": ["airplane", "knife", "pistol", "rocket"],
    "data.complete_points": 16384,
}


def make_evaluation(dataset, sample_count, config):
    """Return an evaluation on the full test split of ``<dataset>DataModule``."""
    results = {
        "split": "test",
        "samples": sample_count,
        "expected_samples": sample_count,
        "released_files": True,
    }
    config = config | {"data._target_": f"pointmend.data.{dataset}DataModule"}
    return Evaluation(results, [], config, None)


def test_paper_tables_parse_and_pcn_category_scores_average_to_their_mean():
    paths = (files("pointmend.report") / "papers").iterdir()
    tables = {path.name: parse_quotes(path.read_text()) for path in paths}
    for quote in tables["pcn_test.csv"]:
        if quote.category_scores:
            mean = np.mean([score.value for score in quote.category_scores.values()])
            expected = quote.scores[HEADLINE_SCORE].value
            assert mean == pytest.approx(expected, abs=0.011), quote.method


@pytest.mark.parametrize(
    ("dataset", "sample_count", "overrides", "expected"),
    [
        ("PCN", 1200, [], 8.06e-3),
        ("PCN", 1200, ["variant=no_refinement"], 8.65e-3),
        ("PCN", 1200, ["model.levels=3"], None),
        ("PCN", 61, [], None),
        ("Generated", 1200, [], None),
    ],
)
def test_published_score_needs_unchanged_model_and_full_benchmark(
    dataset, sample_count, overrides, expected
):
    run = Run(None, {}, {"choices": {"model": "sfa_rfa"}, "overrides": overrides})
    evaluation = make_evaluation(dataset, sample_count, {})
    assert find_published_scores(run, evaluation) == pytest.approx([expected] if expected else [])


@pytest.mark.parametrize(
    ("dataset", "sample_count", "model", "config", "expected_score", "expected_method"),
    [
        ("PCN", 1200, "adapointr", {}, 6.53e-3, "SeedFormer"),
        ("PCN", 1200, "symmcompletion", {}, 6.47e-3, "Retrieval"),
        ("PCN", 1200, "pointr", {"points": 2048}, None, None),
        ("Kitti", 2401, "pcn", {}, 0.0335, "FC"),
        ("Kitti", 2401, "pcn", {"data.protocol": "pointr"}, None, None),
        ("ShapeNet55", 24 * 10518, "pointr", {"data.subset": 55}, 1.09e-3, "AdaPoinTr"),
        ("ShapeNet55", 8 * 10518, "pointr", {"data.subset": 55}, None, None),  # one difficulty
        ("ProjectedShapeNet", 3396, "adapointr", {"data.subset": 34}, 9.12e-3, "AdaPoinTr"),
        ("Completion3D", 1184, "vepcn", {}, 8.1e-4, "SCRN"),
        ("ShapeNet12", 9, "vepcn", {}, None, None),  # 2,048 points against 16,384
        ("ShapeNet12", 9, "sfa_rfa", {"points": 4096, "target_points": 4096}, 2.943e-4, "MSN"),
    ],
)
def test_each_benchmark_gets_rows_of_its_paper(
    dataset, sample_count, model, config, expected_score, expected_method
):
    run = Run(None, {}, {"model": model})
    evaluation = make_evaluation(dataset, sample_count, SHAPENET12_CONFIG | config)
    expected_scores = [expected_score] if expected_score else []
    assert find_published_scores(run, evaluation) == pytest.approx(expected_scores)
    methods = [quote.method for quote in find_published_rows(run, evaluation)]
    if expected_method:
        assert expected_method in methods
    else:
        assert not methods


def test_pointr_has_scores_of_paper_and_of_checkpoint_unless_scans_are_corrupted():
    run = Run(None, {}, {"model": "pointr"})
    evaluation = make_evaluation("PCN", 1200, {})
    assert find_published_scores(run, evaluation) == pytest.approx([8.38e-3, 7.26e-3])
    evaluation.results["corruption"] = {"noise": 0.01}
    assert not find_published_rows(run, evaluation)
