"""The choice of the samples that an evaluation stores for a report's figure."""

from pointmend.experiments.runs.figure_clouds import select_typical_samples


def test_select_typical_samples_of_many_categories_gives_median_of_each():
    difficulties = {f"{category}/{index}": -index for category in "abcde" for index in range(3)}
    assert select_typical_samples(difficulties) == [f"{category}/1" for category in "abcde"]


def test_select_typical_samples_of_one_category_gives_quantiles():
    difficulties = {f"a/{index}": index for index in range(10)}
    assert select_typical_samples(difficulties) == ["a/1", "a/3", "a/5", "a/7", "a/9"]
