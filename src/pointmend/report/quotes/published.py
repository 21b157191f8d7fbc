"""The scores that papers published, for evaluations that follow a paper's protocol.

The tables are in ``report/papers/``, in the format of a user's quoted scores. None of their values
was measured with this library. Their column ``rows`` lists the runs for which a value was
published, as ``model`` or ``model/variant``. A method in parentheses is an ablation, which gets no
row of its own.
"""

from functools import cache
from importlib.resources import files
from typing import Any

from pointmend.data.datasets.kitti import PCN_KITTI_SCAN_COUNT
from pointmend.report.labels import UNCHANGED_VARIANTS
from pointmend.report.quotes.parsing import HEADLINE_SCORE, Quote, parse_quotes
from pointmend.report.runs import Evaluation, Run

_PCN_SAMPLE_COUNT = 1200
_PCN_POINT_COUNT = 16384
_COMPLETION3D_SAMPLE_COUNT = 1184
# ShapeNet-55 and 34 have eight views at each of three difficulties.
_SHAPENET55_SAMPLE_COUNTS = {
    "shapenet55_test": 24 * 10518,
    "shapenet34_novel": 24 * 2305,
    "projected_shapenet55_test": 10509,
    "projected_shapenet34_test": 3396,
}
_SHAPENET12_DEFAULT_POINT_COUNT = 2048
_SHAPENET12_OCCLUSION_RATIO = 0.25
_SHAPENET12_PAPER_CONFIG = {
    "data.unseen": ["airplane", "knife", "pistol", "rocket"],
    "data.occlusion.radius": None,
    "data.categories": None,
}


def _get_dataset_class_name(config: dict[str, Any]) -> str:
    """Return the name of the config's DataModule class, without the suffix ``DataModule``."""
    return config.get("data._target_", "").rpartition(".")[2].removesuffix("DataModule")


def _match_shapenet12_table(evaluation: Evaluation) -> str | None:
    """Return the table for an evaluation on all of VE-PCN's files, with the paper's settings."""
    config = evaluation.config
    results = evaluation.results
    if not results.get("released_files") or results.get("missing_samples"):
        return None
    target_point_count = config.get("target_points") or config.get("data.complete_points")
    follows_paper = (
        results["samples"] == results["expected_samples"]
        and config.get("data.occlusion.ratio") in (None, _SHAPENET12_OCCLUSION_RATIO)
        and all(config.get(key) == value for key, value in _SHAPENET12_PAPER_CONFIG.items())
        and target_point_count == (config.get("points") or _SHAPENET12_DEFAULT_POINT_COUNT)
    )
    return f"shapenet12_{results['split']}_{target_point_count}" if follows_paper else None


def _match_paper_table(run: Run, evaluation: Evaluation) -> str | None:
    """Return the name of a table, if its full benchmark was scored as in its paper."""
    config = evaluation.config
    split = evaluation.results["split"]
    sample_count = evaluation.results["samples"]
    if (
        config.get("stage")
        or evaluation.results.get("corruption")
        or split not in ("test", "novel")
    ):
        return None
    has_occlusion = any(
        config.get(key) is not None for key in ("data.occlusion.ratio", "data.occlusion.radius")
    )
    match _get_dataset_class_name(config):
        case "PCN" if sample_count == _PCN_SAMPLE_COUNT and not has_occlusion:
            point_counts = {config.get("points"), config.get("target_points")}
            return f"pcn_{split}" if point_counts <= {None, _PCN_POINT_COUNT} else None
        case "ShapeNet12":
            return _match_shapenet12_table(evaluation)
        case "Kitti" if sample_count >= PCN_KITTI_SCAN_COUNT:
            is_complete = sample_count == evaluation.results["expected_samples"]
            if is_complete and config.get("data.protocol") != "pointr":
                training_dataset = _get_dataset_class_name((run.training_run or run).config)
                return "kitti_vepcn" if training_dataset == "ShapeNet12" else "kitti_sfa"
        case "Completion3D" if sample_count == _COMPLETION3D_SAMPLE_COUNT and split == "test":
            return "completion3d"
        case "ShapeNet55" | "ProjectedShapeNet" as class_name if not has_occlusion:
            prefix = "shapenet" if class_name == "ShapeNet55" else "projected_shapenet"
            name = f"{prefix}{config.get('data.subset')}_{split}"
            return name if sample_count == _SHAPENET55_SAMPLE_COUNTS.get(name) else None
    return None


@cache
def _load_paper_table(name: str | None) -> list[Quote]:
    """Parse ``papers/<name>.csv``. Return no rows if there is no such table."""
    file = files("pointmend.report") / "papers" / f"{name}.csv"
    return parse_quotes(file.read_text("utf-8"), file.name) if name and file.is_file() else []


def find_published_rows(run: Run, evaluation: Evaluation) -> list[Quote]:
    """Find the methods' published scores that are comparable with an evaluation.

    Args:
        run: The run.
        evaluation: One of its evaluations.

    Returns:
        The rows of the matching table, without ablations. Empty if no table matches.
    """
    quotes = _load_paper_table(_match_paper_table(run, evaluation))
    return [quote for quote in quotes if not quote.method.startswith("(")]


def find_published_scores(run: Run, evaluation: Evaluation) -> list[float]:
    """Find the scores that the authors published for this run's model and variant.

    Args:
        run: The run.
        evaluation: One of its evaluations.

    Returns:
        The unscaled headline scores: the paper's, and any other of a released checkpoint. Empty if
        the run overrides the model's arguments or the loss.
    """
    explicit_config = run.explicit_config
    if any(key.startswith(("model.", "loss")) for key in explicit_config):
        return []
    row_name = str(explicit_config.get("model"))
    variant = explicit_config.get("variant")
    if variant not in (None, *UNCHANGED_VARIANTS):
        row_name += f"/{variant}"
    scores = (
        quote.scores.get(HEADLINE_SCORE)
        for quote in _load_paper_table(_match_paper_table(run, evaluation))
        if row_name in quote.metadata.get("rows", "").split()
    )
    return [score.value / (score.scale or 1) for score in scores if score]
