"""The columns of ``per_sample.csv`` that a report uses."""

import csv
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointmend import io
from pointmend.errors import InputError

_SCAN_SCORE_NAME = "scan_cd_l1"


class SampleScores(NamedTuple):
    """The S samples of one evaluation.

    Attributes:
        names: ``<category>/<id>`` of each.
        scores: The headline score, ``(S,)``. None if the split has none.
        scan_errors: CD-L1 of the unchanged scans, ``(S,)``. None if the split has no targets.
    """

    names: tuple[str, ...]
    scores: np.ndarray | None = None
    scan_errors: np.ndarray | None = None

    def index_by_name(self, values: np.ndarray | None) -> dict[str, float]:
        """Map the name of each sample to its value.

        Args:
            values: ``scores`` or ``scan_errors``.

        Returns:
            The mapping, which is empty if ``values`` is None.
        """
        return {} if values is None else dict(zip(self.names, values.tolist(), strict=True))


def read_sample_scores(directory: Path, headline: str, expected_count: int | None) -> SampleScores:
    """Read ``per_sample.csv``.

    Args:
        directory: Contains the file.
        headline: Name of the column for ``SampleScores.scores``.
        expected_count: The number of samples according to ``metrics.json``.

    Returns:
        The columns.

    Raises:
        InputError: If the file is missing, corrupt or truncated.
    """
    path = directory / "per_sample.csv"
    with io.wrap_read_errors(path, KeyError), path.open(encoding="utf-8", newline="") as stream:
        lines = list(csv.reader(stream))
        if len(lines) - 1 != expected_count or len(set(map(len, lines))) > 1 or not expected_count:
            raise InputError(
                f"{path}: is truncated; delete metrics.json and run the same command again"
            )
        columns = {column[0]: column[1:] for column in zip(*lines, strict=True)}
        pairs = zip(columns["category"], columns["id"], strict=True)
        # Hundreds of evaluations repeat the same names, of which ShapeNet-55 has 250,000.
        names = tuple(map(sys.intern, map("/".join, pairs)))
        scores, scan_errors = (
            np.array(columns[name], float) if name in columns else None
            for name in (headline, _SCAN_SCORE_NAME)
        )
    return SampleScores(names, scores, scan_errors)
