"""The parts of file names and LaTeX labels that come from a user's text."""

import re
from collections.abc import Iterable

from pointmend.report.series import Series

_MAX_STEM_LENGTH = 80


def make_stem(text: str) -> str:
    """Reduce a text to characters that are safe in any file system and in a LaTeX label."""
    return re.sub(r"[^\w-]+", "-", text, flags=re.ASCII)[:_MAX_STEM_LENGTH]


def make_unique_stems(texts: Iterable[str]) -> list[str]:
    """Make a stem for each text, with a number where it would repeat, ignoring case."""
    stems: dict[str, str] = {}
    for text in texts:
        stem = make_stem(text)
        while stem.lower() in stems:
            stem += f"_{len(stems)}"
        stems[stem.lower()] = stem
    return list(stems.values())


def name_series(series: Series) -> str:
    """Name a series after the last part of its key, and its evaluation if it has only one."""
    key = series.key.rpartition(".")[2]
    return key if series.spans_evaluations else f"{series.comparison.name}_by_{key}"
