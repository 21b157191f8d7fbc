"""Telling whether evaluations scored the same inputs, without which scores are not comparable."""

from collections.abc import Sequence

import numpy as np

from pointmend.report.runs import Evaluation

_SCAN_ERROR_TOLERANCE = 1e-3  # relative; another device rounds the distances differently


def have_same_inputs(first: Evaluation, second: Evaluation) -> bool:
    """Compare the scans and targets of two evaluations, on the samples that both scored.

    The error of the unchanged scans reflects every setting that changes them, also in a user's
    dataset. A corruption is compared too, as a rotation preserves that error.

    Args:
        first: An evaluation.
        second: Another evaluation on a split of the same name.

    Returns:
        False if the data, the corruption or the error of any common scan differs.
    """
    if len({first.data_fingerprint, second.data_fingerprint} - {None}) > 1:
        return False
    if first.results.get("corruption") != second.results.get("corruption"):
        return False
    first_errors = first.samples.scan_errors
    second_errors = second.samples.scan_errors
    if first_errors is None or second_errors is None:
        return True
    if first.samples.names != second.samples.names:
        _, first_indices, second_indices = np.intersect1d(
            first.samples.names, second.samples.names, return_indices=True
        )
        first_errors = first_errors[first_indices]
        second_errors = second_errors[second_indices]
    is_close = np.isclose(first_errors, second_errors, _SCAN_ERROR_TOLERANCE, equal_nan=True)
    return bool(is_close.size and is_close.all())


def group_by_inputs(evaluations: Sequence[Evaluation]) -> list[int]:
    """Partition evaluations by their inputs.

    Args:
        evaluations: On splits of the same name.

    Returns:
        A group index for each, which is equal for those that scored the same inputs.
    """
    representatives: list[Evaluation] = []
    group_indices = []
    for evaluation in evaluations:
        matches = (
            index
            for index, representative in enumerate(representatives)
            if have_same_inputs(evaluation, representative)
        )
        group_indices.append(next(matches, len(representatives)))
        if group_indices[-1] == len(representatives):
            representatives.append(evaluation)
    return group_indices
