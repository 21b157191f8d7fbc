"""``data=meshes``: a directory of meshes, which are deformed and scanned anew at every draw."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pointmend import io
from pointmend.data.cache import (
    AppendArrays,
    CachedArrays,
    compute_digest,
    hash_file_contents,
    hash_file_metadata,
)
from pointmend.data.categories import resolve_categories
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.datasets.folder import find_split_entries
from pointmend.data.datasets.mesh_source import MeshSource
from pointmend.data.files import ShapeFiles
from pointmend.data.parallel import map_in_processes
from pointmend.data.source import Drawn
from pointmend.errors import InputError, check_choice, check_integer, check_number
from pointmend.geometry.surfaces import load_surface
from pointmend.structures import Mesh
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.sensors.depth_frames import simulate_capture
from pointmend.synthetic.shapes.varied import deform_mesh

_DEFAULT_DRAWS_PER_MESH = 8
_MIN_CATEGORY_WEIGHT = 1e-6
_SEED_LIMIT = 1 << 62


def _read_normalized_mesh(path: str, up: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a mesh's vertices in the canonical frame, ``(V, 3)``, and its faces, ``(F, 3)``."""
    mesh = load_surface(Path(path), up).normalised()
    if not mesh.face_areas().any():
        raise InputError(f"{path}: has no faces with an area; use data=folder for point clouds")
    return mesh.vertices.astype(np.float32), mesh.faces.astype(np.int32)


class MeshFileSource(MeshSource):
    """Mesh files, which are normalized once and cached.

    Args:
        split_key: Identifies this split of this dataset. A new cache replaces the previous one
            with the same key.
        entries: The file of each mesh.
        draw_counts: How often each mesh is drawn in an epoch.
        data_module: Provides ``complete_points``, ``bend``, ``up`` and ``extended_scans``.
    """

    varies = True

    def __init__(
        self,
        split_key: object,
        entries: Sequence[ShapeFiles],
        draw_counts: Sequence[int],
        data_module: "MeshDataModule",
    ) -> None:
        shapes = [entry.to_shape(count) for entry, count in zip(entries, draw_counts, strict=True)]
        super().__init__(shapes, data_module.complete_points)
        self.deformation_strength = data_module.bend
        self.extended_scan_probability = data_module.extended_scans
        self._paths = [str(entry.complete) for entry in entries]

        def build_cache(append: AppendArrays) -> None:
            read_mesh = partial(_read_normalized_mesh, up=data_module.up)
            for vertices, faces in map_in_processes(read_mesh, self._paths, "Reading meshes"):
                append("vertices", vertices)
                append("faces", faces)

        name = f"meshes-{compute_digest((split_key, data_module.up))}"
        key = hash_file_metadata(self._paths)
        self._cache = CachedArrays(name, key, build_cache, remove_stale=True)

    def fingerprint(self) -> object:
        return self._cache.path.parts[-2:], self.point_count

    def contents(self) -> object:
        return hash_file_contents(self._paths)

    def get_mesh(self, index: int) -> Mesh:
        return Mesh(self._cache.read("vertices", index), self._cache.read("faces", index))

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return simulate_capture(self.get_mesh(number), self._make_shape_rng(number, view)).points

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        sampler = RandomSampler(int(rng.integers(_SEED_LIMIT)))
        mesh = deform_mesh(sampler, self.get_mesh(number), self.deformation_strength)
        z_sign = sampler.choice((-1, 1))
        mesh = mesh.scaled((1, 1, z_sign)).normalised()
        return self._draw_with_sensor(mesh, self._choose_sensor(rng), rng, count, wanted)


@dataclass(eq=False, repr=False)
class MeshDataModule(DiskDataModule):
    """A directory of meshes, which need not be watertight.

    Every training sample is a new scan of a randomly deformed mesh. Splits and categories are as in
    ``FolderDataModule``.

    Args:
        root: The directory of the meshes.
        draws: Approximate number of training samples in an epoch. None is 8 for each mesh.
        category_weights: A category is drawn in proportion to the square root of its number of
            meshes, times its weight here, which is 1 by default.
        bend: Strength of the random stretch, taper and shear, from 0 to 2. 0 only mirrors.
        complete_points: Number of points of each target.
        up: The files' up axis.
        extended_scans: As in ``VariedDataModule``.
    """

    draws: int | None = None
    category_weights: Mapping[str, float] | None = None
    bend: float = 0.7
    complete_points: int = 16384
    up: str = "y"
    extended_scans: float = 0.0

    name = "meshes"
    expected_layout = (
        f"[<split>/][<category>/]<id>.<suffix>, with a suffix of {', '.join(io.MESH_FORMATS)}"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.draws is not None:
            check_integer("draws", self.draws)
        check_number("bend", self.bend, 0, 2)
        check_number("extended_scans", self.extended_scans, 0, 1)
        check_integer("complete_points", self.complete_points)
        check_choice("up", self.up, UPRIGHT_ROTATIONS)
        for category, weight in (self.category_weights or {}).items():
            check_number(f"category_weights.{category}", weight, _MIN_CATEGORY_WEIGHT)

    def source(self, split: str) -> MeshFileSource:
        entries = find_split_entries(self, split, io.MESH_FORMATS)
        available = sorted({entry.category for entry in entries})
        unknown = set(self.category_weights or ()) - set(available)
        if split == "train" and unknown:
            raise InputError(
                f"category_weights: {min(unknown)!r} is not one of {', '.join(available)}"
            )
        categories = resolve_categories(self.categories, available)
        entries = [entry for entry in entries if entry.category in categories]
        draw_counts = self._allocate_draws(entries) if split == "train" else [1] * len(entries)
        split_key = (str(self.root_path.resolve()), split, categories)
        return MeshFileSource(split_key, entries, draw_counts, self)

    def _allocate_draws(self, entries: Sequence[ShapeFiles]) -> list[int]:
        """Divide an epoch's draws among the meshes. Each gets at least one."""
        categories = [entry.category for entry in entries]
        mesh_counts = Counter(categories)
        category_weights = self.category_weights or {}
        weights = np.array(
            [category_weights.get(name, 1) * mesh_counts[name] ** -0.5 for name in categories]
        )
        total = self.draws or _DEFAULT_DRAWS_PER_MESH * len(entries)
        draw_counts = (weights / weights.sum() * total).round().clip(1)
        return draw_counts.astype(int).tolist()
