"""Reading and writing clouds, meshes, depth images and boxes.

The file suffix, in any letter case, selects the format.
"""

from pointmend.io.boxes import read_boxes
from pointmend.io.clouds import read_cloud, read_points, write_cloud, write_points
from pointmend.io.depth.images import DEPTH_FORMATS, read_depth
from pointmend.io.depth.intrinsics import read_camera
from pointmend.io.meshes import read_mesh, write_mesh, write_meshes
from pointmend.io.registry import MESH_FORMATS, READERS, WRITERS
from pointmend.io.registry import check_format as check_format
from pointmend.io.registry import is_point_file as is_point_file
from pointmend.utils.files import wrap_read_errors as wrap_read_errors

__all__ = [
    "DEPTH_FORMATS",
    "MESH_FORMATS",
    "READERS",
    "WRITERS",
    "read_boxes",
    "read_camera",
    "read_cloud",
    "read_depth",
    "read_mesh",
    "read_points",
    "write_cloud",
    "write_mesh",
    "write_meshes",
    "write_points",
]
