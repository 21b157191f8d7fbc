"""Datasets and their LightningDataModules. Every loader yields ``Batch``."""

from pointmend.data.augmentation import Augmentation
from pointmend.data.batch import Batch, as_batch
from pointmend.data.corruption import Corruption
from pointmend.data.datasets.completion3d import Completion3DDataModule
from pointmend.data.datasets.folder import FolderDataModule
from pointmend.data.datasets.generated import GeneratedDataModule
from pointmend.data.datasets.kitti import KittiDataModule
from pointmend.data.datasets.meshes import MeshDataModule
from pointmend.data.datasets.mixed import MixedDataModule
from pointmend.data.datasets.mvp import MVPDataModule
from pointmend.data.datasets.pcn import PCNDataModule
from pointmend.data.datasets.projected_shapenet import ProjectedShapeNetDataModule
from pointmend.data.datasets.shapenet12 import ShapeNet12DataModule
from pointmend.data.datasets.shapenet55 import ShapeNet55DataModule
from pointmend.data.datasets.torch_dataset import TorchDataModule
from pointmend.data.datasets.varied import VariedDataModule
from pointmend.data.module import CompletionDataModule
from pointmend.data.source import Shape, Source

__all__ = [
    "Augmentation",
    "Batch",
    "Completion3DDataModule",
    "CompletionDataModule",
    "Corruption",
    "FolderDataModule",
    "GeneratedDataModule",
    "KittiDataModule",
    "MVPDataModule",
    "MeshDataModule",
    "MixedDataModule",
    "PCNDataModule",
    "ProjectedShapeNetDataModule",
    "Shape",
    "ShapeNet12DataModule",
    "ShapeNet55DataModule",
    "Source",
    "TorchDataModule",
    "VariedDataModule",
    "as_batch",
]
