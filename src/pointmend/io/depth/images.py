"""Reading depth images, with their color images and instance masks."""

import logging
import os
from pathlib import Path

import numpy as np

from pointmend.errors import InputError
from pointmend.io.coordinates import check_point_count, sample_rows
from pointmend.io.depth.intrinsics import CameraSource, find_camera_file, read_camera
from pointmend.io.depth.png import check_png
from pointmend.io.depth.resolution import fit_camera_to_image, has_same_aspect
from pointmend.io.organized import has_camera_layout
from pointmend.structures import Camera, PointCloud
from pointmend.utils.files import NPY_HEADER_ERRORS, wrap_read_errors

Image = str | os.PathLike[str] | np.ndarray

DEPTH_FORMATS = (".png", ".tif", ".tiff", ".pgm")
# The plausible range of the median depth, in meters.
_MIN_MEDIAN_DEPTH = 0.03
_MAX_MEDIAN_DEPTH = 100.0
_MEDIAN_SAMPLE_COUNT = 4096
_INVALID_DEPTH = 65535  # as is 0
_MIN_RELATIVE_FOCAL_LENGTH = 0.05  # of the image size; a smaller one is not in pixels
_MIN_UNDISTORTED_FRACTION = 0.7  # a fisheye has no rays in the corners, outside its image circle
_COLOR_ROLE = "color image"


def read_depth(
    path: Image,
    camera: CameraSource | None = None,
    color: Image | None = None,
    mask: Image | None = None,
    depth_units_per_metre: float | None = None,
) -> PointCloud:
    """Read a depth image as a point cloud. Each image may be a file or an array.

    Args:
        path: Depths along z, ``(H, W)``, as 16-bit integers or floats. 0, 65,535 and NaN are
            invalid. Of an organized cloud in the camera's frame, ``(H, W, 3)``, z is used.
        camera: See ``read_camera``. None selects the ``camera.json`` beside the image.
            Intrinsics for another resolution of the same aspect ratio are rescaled.
        color: An aligned image, ``(H, W, 3)`` or of the same aspect ratio, for the attribute
            ``color``.
        mask: An aligned image with an integer or a color for each object and 0 for the background,
            for the attribute ``label``. It may have another resolution too.
        depth_units_per_metre: Overrides the camera's value.

    Returns:
        One point for each valid pixel in row-major order, in meters and in the camera's frame: x
        right, y down and z forward. Lens distortion is removed.

    Raises:
        InputError: A file is missing or corrupt, the aspect ratios differ, or the unit is
            implausible.
    """
    depth, name = _load_image(path, "depth image")
    if depth.shape[2:] == (3,) and depth.dtype.kind in "fi" and has_camera_layout(depth):
        depth = depth[..., 2]
    if depth.ndim != 2 or depth.dtype.itemsize == 1:
        problem = "has 8 bits per pixel" if depth.ndim == 2 else f"has {depth.shape[2]} channels"
        raise InputError(
            f"{name}: {problem}, but a depth image has one channel of 16-bit integers or floats"
        )
    intrinsics = _load_intrinsics(camera, path, depth.shape, name)
    is_valid = np.isfinite(depth) & (depth > 0) & (depth != np.int32(_INVALID_DEPTH))
    if not is_valid.any():
        raise InputError(f"{name}: no pixel has a valid depth")
    if depth_units_per_metre is None:
        depth_units_per_metre = intrinsics.depth_units_per_metre
    units_per_meter = _resolve_depth_units(depth_units_per_metre, depth[is_valid], name)
    intrinsics = intrinsics._replace(depth_units_per_metre=units_per_meter)

    points = intrinsics.unproject(np.where(is_valid, depth, 0) / np.float64(units_per_meter))
    if intrinsics.distortion:
        has_ray = ~np.isnan(points[:, 0])
        if has_ray.mean() < _MIN_UNDISTORTED_FRACTION:
            raise InputError(
                f"{name}: its camera's distortion coefficients give no ray for "
                f"{1 - has_ray.mean():.0%} of the pixels: {intrinsics.distortion.coefficients}"
            )
        points = points[has_ray]
        is_valid[is_valid] = has_ray

    attributes = {}
    if color is not None:
        attributes["color"] = _load_colors(color, is_valid)
    if mask is not None:
        attributes["label"] = _load_labels(mask, is_valid)
    return PointCloud(
        points, attributes, up="-y", viewpoint=np.zeros(3), camera=intrinsics, unit="m"
    )


def _read_image_file(path: Path, convert_to_rgb: bool) -> np.ndarray:
    """Read the pixels of an NPY file or of any file that Pillow supports."""
    if path.suffix.lower() == ".npy":
        with wrap_read_errors(path, *NPY_HEADER_ERRORS):
            pixels = np.load(path, mmap_mode="r")
            check_point_count(pixels.size // 4)  # up to four channels
            return pixels

    import PIL.Image

    # Pillow reports a corrupt PNG as a SyntaxError, and a corrupt TIFF tag as a TypeError.
    error_types = (SyntaxError, TypeError, PIL.Image.DecompressionBombError)
    with wrap_read_errors(path, *error_types), PIL.Image.open(path) as image:
        check_point_count(image.width * image.height)
        if image.format == "PNG":
            check_png(path.read_bytes())
        return np.asarray(image.convert("RGB") if convert_to_rgb else image)


def _load_image(image: Image, role: str) -> tuple[np.ndarray, str]:
    """Return the pixels, ``(H, W)`` or ``(H, W, C)``, and the image's name for messages."""
    if isinstance(image, str | os.PathLike):
        pixels = _read_image_file(Path(image), convert_to_rgb=role == _COLOR_ROLE)
        name = str(Path(image))
    else:
        pixels = np.asarray(image)
        name = f"the {role}"
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "fiub":
        raise InputError(f"{name}: is not an image, but {pixels.dtype} of shape {pixels.shape}")
    return pixels, name


def _load_intrinsics(
    source: CameraSource | None, image: Image, image_shape: tuple[int, ...], name: str
) -> Camera:
    """Read a depth image's camera, and convert it to the size of the image."""
    image_path = Path(image) if isinstance(image, str | os.PathLike) else None
    if source is None:
        if image_path is None:
            raise InputError("a depth image needs its camera, got camera=None")
        source = find_camera_file(image_path)
    camera = read_camera(source, image_path)
    height, width = image_shape
    camera = fit_camera_to_image(camera, width, height, name)
    if min(camera.fx / width, camera.fy / height) < _MIN_RELATIVE_FOCAL_LENGTH:
        raise InputError(f"{name}: its camera's fx and fy must be in pixels, got {camera[:2]}")
    return camera


def _load_aligned_pixels(image: Image, role: str, is_valid: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the pixels where ``is_valid``, ``(H, W)``, is true, ``(N, ...)``, and the name."""
    pixels, name = _load_image(image, role)
    if has_same_aspect(pixels.shape[:2], is_valid.shape):
        rows, columns = (
            ((np.arange(count) + 0.5) * (source_count / count)).astype(int)
            for source_count, count in zip(pixels.shape[:2], is_valid.shape, strict=True)
        )
        pixels = pixels.take(rows, 0).take(columns, 1)
    if pixels.shape[:2] != is_valid.shape:
        raise InputError(
            f"{name}: has {pixels.shape[1]} x {pixels.shape[0]} pixels, and the depth image "
            f"{is_valid.shape[1]} x {is_valid.shape[0]}; the {role} must be aligned with it"
        )
    return pixels.reshape(is_valid.size, *pixels.shape[2:]).compress(is_valid.ravel(), 0), name


def _load_colors(image: Image, is_valid: np.ndarray) -> np.ndarray:
    """Return the color of each valid pixel, ``(N, 3)``."""
    colors, name = _load_aligned_pixels(image, _COLOR_ROLE, is_valid)
    if colors.shape[1:] not in ((3,), (4,)):
        raise InputError(f"{name}: needs red, green and blue for each pixel")
    return np.ascontiguousarray(colors[:, :3])


def _load_labels(image: Image, is_valid: np.ndarray) -> np.ndarray:
    """Return the label of each valid pixel, int32, ``(N,)``."""
    if isinstance(image, str | os.PathLike) and Path(image).suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"{image}: JPEG blurs a mask's values; save it as PNG")
    values, name = _load_aligned_pixels(image, "mask", is_valid)
    if not (np.isfinite(values) & (values == np.rint(values))).all():
        raise InputError(f"{name}: a mask needs an integer for each pixel")
    values = values.astype(np.int32)
    if values.ndim == 1:
        return values
    channels = values[:, :3] if values.shape[1] > 2 else values[:, :1]  # without alpha
    if (channels == channels[:, :1]).all():
        return channels[:, 0]
    return channels @ np.array([1 << 16, 1 << 8, 1], np.int32)  # one color per object


def _resolve_depth_units(units_per_meter: float | None, depths: np.ndarray, name: str) -> float:
    """Check the unit against the valid ``depths``, ``(N,)``, or infer it with a warning."""
    median_depth = float(np.median(sample_rows(depths, _MEDIAN_SAMPLE_COUNT)))
    advice = "set depth_units_per_metre in the camera's file, or add --depth-units"
    is_missing = units_per_meter is None
    if units_per_meter is None:
        is_in_meters = depths.dtype.kind == "f" and median_depth < _MAX_MEDIAN_DEPTH
        units_per_meter = 1 if is_in_meters else 1000
    distance = median_depth / (units_per_meter or np.nan)
    if not _MIN_MEDIAN_DEPTH <= distance <= _MAX_MEDIAN_DEPTH:
        raise InputError(
            f"{name}: the depth unit is {'missing' if is_missing else 'implausible'}: at "
            f"{units_per_meter:g} units per meter, the scene is {distance:.3g} m away; {advice}"
        )
    if is_missing:
        logging.getLogger(__name__).warning(
            f"{name}: the depth unit is missing, and is assumed to be "
            f"{'meters' if units_per_meter == 1 else 'millimeters'}, which puts the scene "
            f"{distance:.3g} m away. If that is wrong, {advice}."
        )
    return units_per_meter
