"""The contents of ``metrics.json`` and ``per_sample.csv``, and their readers and writers."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pointmend import io
from pointmend.data import CompletionDataModule, Shape, Source
from pointmend.errors import InputError
from pointmend.evaluation.accumulator import PerSampleScores
from pointmend.metrics import Convention
from pointmend.metrics.scores import SCORE_NAMES, average_scores
from pointmend.utils.files import atomic_path

Results = dict[str, Any]  # the contents of metrics.json

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def describe_split(data: CompletionDataModule, split: str) -> Results:
    """Describe the data that an evaluation covers.

    Args:
        data: The dataset.
        split: Name of the split.

    Returns:
        The entries ``expected_samples``, ``dataset`` and ``split``, the dataset's ``notes``, and
        ``corruption`` if there is any.
    """
    dataset = data.dataset(split)
    source = dataset.source
    description = {
        "expected_samples": source.expected or len(source.shapes),
        "dataset": data.name,
        "split": split,
        **data.notes(),
    }
    if dataset.corruption:
        description["corruption"] = dataset.corruption.get_active_settings()
    return description


def summarize_scores(
    per_sample: PerSampleScores, data: CompletionDataModule, split: str
) -> Results:
    """Average per-sample scores over the split, each category, each group and each difficulty.

    Args:
        per_sample: Scores of the predictions and of the scans, each ``(S,)``.
        data: The dataset, whose ``convention`` defines the means.
        split: Name of the split.

    Returns:
        The contents of ``metrics.json``. No value is scaled.
    """
    dataset = data.dataset(split)
    category_names = dataset.categories
    category_indices = per_sample["output"]["category"]
    difficulty_masks = _build_difficulty_masks(dataset.source, per_sample["output"]["index"])

    def summarize_subset(mask: Tensor) -> Results:
        summary = _average_subset(per_sample, mask, data.convention)
        for difficulty, difficulty_mask in difficulty_masks.items():
            if (mask & difficulty_mask).any():
                means = _average_subset(per_sample, mask & difficulty_mask, data.convention)
                summary.setdefault("per_difficulty", {})[difficulty] = means
        return summary

    convention = asdict(data.convention)
    novel_groups = convention.pop("novel_groups")
    per_category = {
        category_names[index]: summarize_subset(category_indices == index)
        for index in category_indices.unique()
    }
    results = {
        **summarize_subset(torch.ones_like(category_indices, dtype=torch.bool)),
        **describe_split(data, split),
        "convention": convention,
        "per_category": per_category,
    }
    if split == "novel":
        sample_categories = [category_names[index] for index in category_indices.tolist()]
        for group_name, members in novel_groups:
            mask = torch.tensor([category in members for category in sample_categories])
            if mask.any():
                scored_members = [category for category in members if category in per_category]
                group_results = summarize_subset(mask) | {"categories": scored_members}
                results.setdefault("per_group", {})[group_name] = group_results
    return results


def _build_difficulty_masks(source: Source, sample_indices: Tensor) -> dict[str, Tensor]:
    """Return a mask, ``(S,)``, over ``sample_indices`` for each difficulty that ``source`` has."""
    return {
        name: torch.tensor(
            [source.difficulties[index] == name for index in sample_indices.tolist()]
        )
        for name in dict.fromkeys(source.difficulties)
    }


def _average_subset(
    per_sample: PerSampleScores, selection: Tensor, convention: Convention
) -> Results:
    """Average the samples that the mask ``selection``, ``(S,)``, selects."""
    output_scores = {name: column[selection] for name, column in per_sample["output"].items()}
    scan_scores = {name: column[selection] for name, column in per_sample["scan"].items()}
    return {
        **average_scores(output_scores, convention),
        "samples": len(output_scores["category"]),
        "scan_alone": average_scores(scan_scores, convention),
    }


def write_results(results: Results, directory: Path) -> None:
    """Write ``metrics.json`` atomically.

    Args:
        results: Its contents.
        directory: The output directory.
    """
    with atomic_path(directory / "metrics.json") as temporary_path:
        temporary_path.write_text(json.dumps(results, indent=2) + "\n")


def read_results(directory: Path) -> Results:
    """Read ``metrics.json``, and raise ``InputError`` if it is corrupt.

    Args:
        directory: Contains the file.

    Returns:
        Its contents.
    """
    path = directory / "metrics.json"
    try:
        results = json.loads(path.read_bytes())
    except ValueError:
        results = None
    if not isinstance(results, dict):
        raise InputError(f"{path}: is corrupt; delete it and run the same command again")
    return results


def build_sample_columns(per_sample: PerSampleScores) -> dict[str, list[float]]:
    """Convert per-sample scores to the columns that ``write_per_sample`` takes.

    Args:
        per_sample: Scores of the predictions and of the scans, each ``(S,)``.

    Returns:
        ``index``, each computed score and ``scan_cd_l1``, as lists of length S.
    """
    output = per_sample["output"]
    columns = {name: output[name].tolist() for name in ("index", *SCORE_NAMES) if name in output}
    return columns | {"scan_cd_l1": per_sample["scan"]["cd_l1"].tolist()}


def write_per_sample(columns: Mapping[str, Any], shapes: Sequence[Shape], directory: Path) -> None:
    """Write ``per_sample.csv`` atomically.

    Args:
        columns: Sequences of one length, by name. The first holds indices into ``shapes``, and is
            written as ``category`` and ``id``.
        shapes: The shapes of the split.
        directory: The output directory.
    """
    _, *score_names = columns
    with (
        atomic_path(directory / "per_sample.csv") as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream,
    ):
        writer = csv.writer(stream)
        writer.writerow(["category", "id", *score_names])
        for sample_index, *scores in zip(*columns.values(), strict=True):
            shape = shapes[sample_index]
            writer.writerow([escape_csv_cell(shape.category), escape_csv_cell(shape.id), *scores])


def read_per_sample(directory: Path) -> list[dict[str, str]]:
    """Read ``per_sample.csv``, and raise ``InputError`` if it is missing or unreadable.

    Args:
        directory: Contains the file.

    Returns:
        One dict of unparsed cells for each sample.
    """
    path = directory / "per_sample.csv"
    with io.wrap_read_errors(path), path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def format_sample_name(shape: Shape) -> str:
    """Format the name of a sample as ``per_sample.csv`` spells it.

    Args:
        shape: The sample's entry in its split.

    Returns:
        ``category/id``, with both parts escaped.
    """
    name = f"{escape_csv_cell(shape.category)}/{escape_csv_cell(shape.id)}"
    return name.encode(errors="backslashreplace").decode()


def escape_csv_cell(cell: str) -> str:
    """Keep spreadsheets from evaluating a cell as a formula.

    Args:
        cell: The text of the cell.

    Returns:
        The text, with a leading apostrophe if it starts like a formula.
    """
    return f"'{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell
