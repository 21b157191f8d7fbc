"""``pointmend prepare``: converting meshes, clouds and KITTI's downloads to datasets."""

from pointmend.data.prepare.kitti import is_kitti_download, prepare_kitti
from pointmend.data.prepare.outputs import PreparationSummary
from pointmend.data.prepare.shapes import prepare_shapes

__all__ = ["PreparationSummary", "is_kitti_download", "prepare_kitti", "prepare_shapes"]
