"""The result files of an evaluation."""

import pytest
import torch

from pointmend import training
from pointmend.data import GeneratedDataModule
from pointmend.evaluation.results import escape_csv_cell


def test_escape_csv_cell_quotes_only_formulas():
    assert [escape_csv_cell(name) for name in ("=1+1", "@a", "chair")] == ["'=1+1", "'@a", "chair"]


class NovelCategoryData(GeneratedDataModule):
    """Generated test shapes, labeled with three of PCN's novel categories."""

    splits = ("novel",)

    def source(self, split):
        source = super().source("test")
        categories = ("bus", "bus", "bed", "pistol")
        source.shapes = [
            shape._replace(category=category)
            for shape, category in zip(source.shapes, categories, strict=True)
        ]
        return source


@pytest.mark.slow
def test_evaluate_novel_split_averages_similar_and_dissimilar_categories():
    data = NovelCategoryData(4, 4, 4, complete_points=64)
    results = training.evaluate(torch.nn.Identity(), data, "novel")
    bed, bus, pistol = (scores["cd_l1"] for scores in results["per_category"].values())
    group_scores = {name: scores["cd_l1"] for name, scores in results["per_group"].items()}
    assert group_scores == pytest.approx({"similar": (bed + bus) / 2, "dissimilar": pistol})
    assert results["per_group"]["similar"]["categories"] == ["bed", "bus"]
