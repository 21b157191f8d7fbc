"""Matching of the paths of prediction files to the samples of a split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pointmend import io
from pointmend.data import Shape
from pointmend.data.categories import SYNSETS, get_category_name

# Words with which other code bases label their outputs, and the clouds that they save beside them.
_OUTPUT_WORDS = (
    r"pred(?:ict(?:ion|ed))?|out(?:put)?|result|fine|final|dense|complet(?:ed|ion)"
    r"|recon(?:struct(?:ed|ion))?"
)
_AUXILIARY_WORDS = r"gt|ground[-_ ]?truth|target|in(?:put)?|partial|incomplete|scan|coarse|sparse"

_OUTPUT_WORD = re.compile(rf"(?:^|[-_./ ])(?:{_OUTPUT_WORDS})s?(?:$|[-_./ ])", re.I)
_AUXILIARY_WORD = re.compile(rf"(?:^|[-_. ])(?:{_AUXILIARY_WORDS})s?(?:$|[-_. ])", re.I)
_AUXILIARY_NAME = re.compile(rf"(?:{_AUXILIARY_WORDS})s?(?:[-_ ]?(?:pcd?|cloud|points)s?)?", re.I)
# Each captures a name without one affix: an output word, or the index of the only view.
_AFFIX_PATTERNS = (
    re.compile(rf"(.+?)[-_. ](?:{_OUTPUT_WORDS}|complete)", re.I),
    re.compile(rf"(?:{_OUTPUT_WORDS}|complete)[-_. ](.+)", re.I),
    re.compile(r"(.+)[-_]0+"),
)


def iterate_prediction_paths(directory: Path) -> Iterator[Path]:
    """Find the point files below a directory, following symbolic links.

    Hidden entries are skipped, and so are those named like inputs, targets or coarse stages.

    Args:
        directory: The root of the search.

    Yields:
        Paths relative to ``directory``, in a deterministic order.
    """
    visited_directories = set()
    for root, subdirectory_names, file_names in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(root)
        if real_path in visited_directories:  # links may form a cycle
            subdirectory_names.clear()
            continue
        visited_directories.add(real_path)
        subdirectory_names[:] = sorted(filter(_is_candidate_name, subdirectory_names))
        relative_root = Path(root).relative_to(directory)
        for file_name in sorted(file_names):
            if io.is_point_file(file_name) and _is_candidate_name(Path(file_name).stem):
                yield relative_root / file_name


def _is_candidate_name(name: str) -> bool:
    """Return whether a file stem or a directory name may belong to a prediction."""
    return not name.startswith(".") and not _AUXILIARY_NAME.fullmatch(name)


def prefer_output_paths(paths: Sequence[Path]) -> Sequence[Path]:
    """Narrow the files of one sample to those that are labeled as outputs, if any are.

    Args:
        paths: Relative paths that all match one sample.

    Returns:
        A non-empty subset. A label in the file name wins over one in its two parent directories.
    """
    labeled_paths = [path for path in paths if _OUTPUT_WORD.search("/".join(path.parts[-3:]))]
    labeled_files = [path for path in labeled_paths if _OUTPUT_WORD.search(path.name)]
    return labeled_files or labeled_paths or paths


class SampleMatcher:
    """Finds the samples that a path can refer to.

    Args:
        shapes: The samples of the split.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes
        self.indices_by_id: dict[str, list[int]] = defaultdict(list)
        for sample_index, shape in enumerate(shapes):
            self.indices_by_id[shape.id].append(sample_index)
        self.known_categories = {shape.category.lower() for shape in shapes}
        # ShapeNet reuses ids across categories, so a file of an unscored one must not match.
        if self.known_categories & set(SYNSETS):
            self.known_categories |= set(SYNSETS)

    def find_samples(self, path: Path) -> list[int]:
        """Match a path by the id in its file name, or else in the name of its directory.

        Args:
            path: Relative to the directory of predictions.

        Returns:
            Indices into ``shapes``. Several if categories share the id and the path names none.
        """
        parent_categories = map(self._parse_category, reversed(path.parent.parts))
        directory_category = next(filter(None, parent_categories), None)
        for name in self._list_id_names(path):
            for name_category, shape_id in self._parse_name(name):
                category = name_category or directory_category
                sample_indices = [
                    index
                    for index in self.indices_by_id.get(shape_id, ())
                    if category in (None, self.shapes[index].category.lower())
                ]
                if sample_indices:
                    return sample_indices
        return []

    def _list_id_names(self, path: Path) -> list[str]:
        """Return the components of ``path`` that may contain the id, the likeliest first."""
        parent_name = path.parent.name
        if not parent_name or _AUXILIARY_WORD.search(path.stem):
            return [path.stem]
        is_view_index = re.fullmatch("0+", path.stem) and not self._parse_category(parent_name)
        return [parent_name, path.stem] if is_view_index else [path.stem, parent_name]

    def _parse_category(self, text: str) -> str | None:
        """Return the category that ``text`` names, by its name or its ShapeNet id, or None."""
        category = get_category_name(text).lower()
        return category if category in self.known_categories else None

    def _parse_name(self, name: str) -> Iterator[tuple[str | None, str]]:
        """Yield each way to split ``name`` into an optional category and an id, literal first."""
        yield None, name
        for separator in re.finditer("[-_ ]", name):
            category = self._parse_category(name[: separator.start()])
            if category:
                yield category, name[separator.end() :]
        for pattern in _AFFIX_PATTERNS:
            match = pattern.fullmatch(name)
            if match:
                yield from self._parse_name(match[1])
