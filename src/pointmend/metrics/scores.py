"""Per-sample scores, and a metric that collects them across batches and processes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from pointmend import ops
from pointmend.errors import InputError, check_integer
from pointmend.metrics.conventions import PCN_CONVENTION, Convention
from pointmend.metrics.diversity import total_mutual_difference, unidirectional_hausdorff
from pointmend.metrics.frechet import compute_frechet_distance
from pointmend.metrics.surfaces import DCD_ALPHA, density_aware_chamfer, normal_consistency
from pointmend.ops.batches import average_over_points
from pointmend.ops.chamfer_distance import chamfer_from_distances
from pointmend.ops.earth_movers_distance import EMDMethod
from pointmend.utils.precision import disable_tf32, promote_to_float32

# The scores of several completions of each scan.
STOCHASTIC_SCORE_NAMES = ("best_cd_l1", "best_cd_l2", "best_f_score", "tmd", "uhd")
SCORE_NAMES = (
    *("cd_l1", "cd_l2", "f_score", "dcd", "normal_consistency", "emd"),
    *STOCHASTIC_SCORE_NAMES,
)


def score_clouds(
    prediction: Tensor,
    target: Tensor,
    threshold: float = 0.01,
    lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
) -> dict[str, Tensor]:
    """Compute both Chamfer distances and the F-score from one nearest neighbor search.

    Args:
        prediction: Predicted clouds, ``(B, N, 3)``.
        target: Target clouds, ``(B, M, 3)``.
        threshold: The F-score counts Euclidean distances below this. It is never squared.
        lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
        target_lengths: Valid points of each target, ``(B,)``. None if nothing is padded.

    Returns:
        ``cd_l1``, ``cd_l2`` and ``f_score``, each ``(B,)`` and unscaled.
    """
    to_target, to_prediction = ops.nearest_distances(prediction, target, lengths, target_lengths)
    dtype = to_target.dtype
    precision = average_over_points((to_target < threshold).to(dtype), lengths)
    recall = average_over_points((to_prediction < threshold).to(dtype), target_lengths)
    return {
        "cd_l1": chamfer_from_distances(to_target, to_prediction, "l1", lengths, target_lengths),
        "cd_l2": chamfer_from_distances(to_target, to_prediction, "l2", lengths, target_lengths),
        "f_score": 2 * precision * recall / (precision + recall).clamp_min(1e-30),
    }


class CompletionScores(Metric):
    """A torchmetrics ``Metric`` for ``score_clouds`` and the optional scores.

    It keeps every sample's scores, so neither the batch size nor the process count changes a mean.

    Args:
        convention: The benchmark's units, F-score threshold and kind of mean.
        emd: A method of ``ops.emd``, to add the score ``emd``.
        features: Maps clouds, ``(B, N, 3)``, to features, ``(B, D)``, to add the score ``fpd``.
        dcd: Add the density-aware Chamfer distance.
        normal_consistency: Add the normal consistency.
        completions: The number K of completions of each scan, to add the best of K, TMD and UHD.
            The other scores are those of the first completion.

    Attributes:
        names: The per-sample scores that it computes.
        rows: For each batch, those scores followed by any features, ``(B, len(names) + 2 * D)``.
        labels: For each batch, the sample indices and the categories, ``(B, 2)``.
    """

    full_state_update = False
    rows: list[Tensor]
    labels: list[Tensor]

    def __init__(
        self,
        convention: Convention = PCN_CONVENTION,
        emd: EMDMethod | None = None,
        features: Callable[[Tensor], Tensor] | None = None,
        dcd: bool = False,
        normal_consistency: bool = False,
        completions: int | None = None,
    ) -> None:
        super().__init__()
        if completions is not None:
            check_integer("completions", completions, 2)
        self.completions = completions
        self.convention = convention
        self.emd = emd
        self.features = features
        is_requested = {"dcd": dcd, "normal_consistency": normal_consistency, "emd": emd}
        is_requested |= dict.fromkeys(STOCHASTIC_SCORE_NAMES, bool(completions))
        self.names = tuple(name for name in SCORE_NAMES if is_requested.get(name, True))
        self.add_state("rows", [], dist_reduce_fx="cat")
        self.add_state("labels", [], dist_reduce_fx="cat")

    def update(
        self,
        prediction: Tensor,
        target: Tensor,
        index: Tensor | None = None,
        category: Tensor | None = None,
        lengths: Tensor | None = None,
        target_lengths: Tensor | None = None,
        scan: Tensor | None = None,
        scan_lengths: Tensor | None = None,
    ) -> None:
        """Score one batch.

        Args:
            prediction: Predicted clouds, ``(B, N, 3)``. With ``completions``, ``(B, K, N, 3)``.
            target: Target clouds, ``(B, M, 3)``.
            index: Index of each sample in its dataset, ``(B,)``. A repeated index, such as a
                distributed sampler adds, counts once.
            category: Integer labels, ``(B,)``. With None, all samples share one category.
            lengths: Valid points of each prediction, ``(B,)``. None if nothing is padded.
            target_lengths: Valid points of each target, ``(B,)``. None if nothing is padded.
            scan: The partial clouds, ``(B, L, 3)``. Only ``completions`` needs them.
            scan_lengths: Valid points of each scan, ``(B,)``. None if nothing is padded.
        """
        prediction = promote_to_float32(prediction.detach())
        target = promote_to_float32(target)
        if self.completions is None:
            scores = self._compute_scores(prediction, target, lengths, target_lengths)
        else:
            if scan is None or prediction.shape[1:-2] != (self.completions,):
                raise InputError(
                    f"completions={self.completions} needs scan, and a prediction of shape "
                    f"(B, {self.completions}, N, 3), got {tuple(prediction.shape)}"
                )
            scores = self._score_completions(prediction, target, lengths, target_lengths)
            scores["uhd"] = self.convention.unit * unidirectional_hausdorff(
                promote_to_float32(scan), prediction, scan_lengths, lengths
            )
            prediction = prediction[:, 0]
        columns = [scores[name][:, None] for name in self.names]
        if self.features:
            columns.append(_extract_features(self.features, prediction, lengths))
            columns.append(_extract_features(self.features, target, target_lengths))
        self.rows.append(torch.cat(columns, dim=1))
        unknown = torch.full((len(target),), -1, device=target.device)
        labels = [unknown if label is None else label for label in (index, category)]
        self.labels.append(torch.stack(labels, dim=1))

    def _score_completions(
        self,
        completions: Tensor,
        target: Tensor,
        lengths: Tensor | None,
        target_lengths: Tensor | None,
    ) -> dict[str, Tensor]:
        """Return all scores but UHD, each ``(B,)``, of ``completions``, ``(B, K, N, 3)``."""
        scores = self._compute_scores(completions[:, 0], target, lengths, target_lengths)
        completions = completions * self.convention.unit
        target = target * self.convention.unit
        candidates = [scores] + [
            score_clouds(clouds, target, self.convention.threshold, lengths, target_lengths)
            for clouds in completions.unbind(1)[1:]
        ]
        for name, reduce in (("cd_l1", torch.amin), ("cd_l2", torch.amin), ("f_score", torch.amax)):
            values = torch.stack([candidate[name] for candidate in candidates])
            scores[f"best_{name}"] = reduce(values, 0)
        return scores | {"tmd": total_mutual_difference(completions, lengths)}

    def _compute_scores(
        self,
        prediction: Tensor,
        target: Tensor,
        lengths: Tensor | None,
        target_lengths: Tensor | None,
    ) -> dict[str, Tensor]:
        """Return each score of ``names``, ``(B,)``, in the benchmark's units."""
        unit = self.convention.unit
        scaled_pair = (prediction * unit, target * unit)
        scores = score_clouds(*scaled_pair, self.convention.threshold, lengths, target_lengths)
        if "dcd" in self.names:
            scores["dcd"] = density_aware_chamfer(*scaled_pair, DCD_ALPHA, lengths, target_lengths)
        if "normal_consistency" in self.names:
            scores["normal_consistency"] = normal_consistency(
                *scaled_pair, lengths=lengths, target_lengths=target_lengths
            )
        if self.emd:
            scores["emd"] = unit * _compute_emd_at_common_size(
                remove_padding(prediction, lengths),
                remove_padding(target, target_lengths),
                self.emd,
            )
        return scores

    def per_sample(self) -> dict[str, Tensor]:
        """Gather the scores of all S distinct samples. Every process must call it.

        Returns:
            Each score, ``index`` and ``category``, each ``(S,)``, and the prediction's and the
            target's ``features``, ``(S, 2 * D)``. All are on the CPU and sorted by index.
        """
        with self.sync_context(should_sync=not self._is_synced):
            rows = dim_zero_cat(self.rows).cpu()
            labels = dim_zero_cat(self.labels).cpu()
        sorted_indices, order = labels[:, 0].sort(stable=True)
        is_first_occurrence = sorted_indices.diff(prepend=sorted_indices[:1] - 1) != 0
        is_unknown = sorted_indices < 0
        selection = order[is_first_occurrence | is_unknown]
        scores, features = rows[selection].tensor_split([len(self.names)], dim=1)
        return {
            **dict(zip(self.names, scores.T, strict=True)),
            "index": labels[selection, 0],
            "category": labels[selection, 1],
            "features": features,
        }

    def compute(self) -> dict[str, Tensor]:
        """Average the scores as the convention defines.

        Returns:
            The mean of each score, ``()``, and ``fpd`` if there are features.
        """
        means = average_scores(self.per_sample(), self.convention)
        return {name: torch.tensor(mean, device=self.device) for name, mean in means.items()}


def average_scores(per_sample: dict[str, Tensor], convention: Convention) -> dict[str, float]:
    """Average per-sample scores.

    Args:
        per_sample: The result of ``CompletionScores.per_sample``, or a subset of its samples.
        convention: Defines the mean.

    Returns:
        The mean of each score, and ``fpd`` if there are features of at least two samples.
    """
    means = {
        name: convention.mean(per_sample[name], per_sample["category"])
        for name in SCORE_NAMES
        if name in per_sample
    }
    features = per_sample["features"]
    if features.numel() and len(features) > 1:
        means["fpd"] = compute_frechet_distance(*features.chunk(2, dim=1))
    return means


def remove_padding(clouds: Tensor, lengths: Tensor | None) -> list[Tensor]:
    """Split a padded batch into its clouds.

    Args:
        clouds: ``(B, N, 3)``.
        lengths: Valid points of each cloud, ``(B,)``. None if nothing is padded.

    Returns:
        B views, each ``(lengths[i], 3)``.
    """
    if lengths is None:
        return list(clouds)
    return [cloud[:length] for cloud, length in zip(clouds, lengths.tolist(), strict=True)]


def select_fixed_subset(cloud: Tensor, point_count: int) -> Tensor:
    """Select a random subset that depends only on the sizes, not on any global generator.

    Args:
        cloud: ``(N, 3)``.
        point_count: Size of the subset, at most N.

    Returns:
        The selected points, ``(point_count, 3)``.
    """
    permutation = torch.randperm(len(cloud), generator=torch.Generator().manual_seed(0))
    return cloud[permutation[:point_count]]


def _compute_emd_at_common_size(
    predictions: Sequence[Tensor], targets: Sequence[Tensor], method: EMDMethod
) -> Tensor:
    """Return the EMD of each pair, ``(B,)``, after reducing its larger cloud to a fixed subset."""
    sizes = [min(map(len, pair)) for pair in zip(predictions, targets, strict=True)]
    prediction_batch, target_batch = (
        pad_sequence(list(map(select_fixed_subset, clouds, sizes)), batch_first=True)
        for clouds in (predictions, targets)
    )
    return ops.emd(prediction_batch, target_batch, method, torch.tensor(sizes))


def _extract_features(
    extractor: Callable[[Tensor], Tensor], clouds: Tensor, lengths: Tensor | None
) -> Tensor:
    """Return the features, ``(B, D)``, of ``clouds``, ``(B, N, 3)``, each without its padding."""
    with torch.no_grad(), disable_tf32(clouds.device):
        return torch.cat([extractor(cloud[None]) for cloud in remove_padding(clouds, lengths)])
