"""Completion3D (Tchapmi et al., CVPR 2019)."""

from collections import Counter

from pointmend.data.categories import get_category_name
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.files import ShapeFiles, read_lines
from pointmend.data.source import Source
from pointmend.data.splits import select_categories
from pointmend.metrics import Convention
from pointmend.metrics.protocols import Completion3DSubmission


class Completion3DDataModule(DiskDataModule):
    """The Completion3D benchmark.

    The test split has no targets, so evaluating it writes ``submission.zip``.

    Args:
        root: The directory of ``<split>.list`` and ``<split>/{partial,gt}/``.
    """

    name = "completion3d"
    convention = Convention("Completion3D", headline="cd_l2")
    expected_layout = (
        "<split>.list, <split>/partial/<category>/<id>.h5 and <split>/gt/..., "
        "as linked from github.com/lynetcha/completion3d"
    )

    def source(self, split: str) -> Source:
        list_path = self.root_path / f"{split}.list"
        lines = read_lines(list_path) if list_path.is_file() else []
        has_targets = split != "test"
        entries = []
        listed_counts = Counter[str]()
        for line in lines:
            synset, _, shape_id = line.partition("/")
            category = get_category_name(synset)
            listed_counts[category] += 1
            scan_path = self.root_path / split / "partial" / f"{line}.h5"
            target_path = self.root_path / split / "gt" / f"{line}.h5"
            if scan_path.is_file() and (not has_targets or target_path.is_file()):
                complete = str(target_path) if has_targets else None
                entries.append(ShapeFiles(category, shape_id, complete, [str(scan_path)]))
        if not entries:
            raise self.make_missing_error(f"no {split} shapes")

        source = self._pack_files(split, entries)
        if has_targets:  # the test split hides its categories
            source = select_categories(source, self.categories)
        self._set_expected_count(source, listed_counts)
        return source

    def build_protocol(self, split: str) -> Completion3DSubmission:
        return Completion3DSubmission([shape.id for shape in self.dataset(split).source.shapes])
