"""Conversion of intrinsics to the resolution of a depth image.

Phones store the intrinsics of their color camera beside a much smaller depth image.
"""

import logging

import numpy as np

from pointmend.errors import InputError
from pointmend.structures import Camera

_COMMON_RESOLUTIONS = np.array(
    [
        *((256, 192), (320, 240), (640, 480), (800, 600), (960, 720), (1024, 768), (1280, 960)),
        *((1440, 1080), (1600, 1200), (1920, 1440), (2048, 1536), (3264, 2448), (4032, 3024)),
        *((424, 240), (640, 360), (848, 480), (960, 540), (1280, 720), (1920, 1080)),
        *((2560, 1440), (3840, 2160), (512, 424), (640, 576), (1280, 800), (1280, 1024)),
    ]
)
# Bounds on the logarithm of a ratio of image sizes. Twice the principal point estimates a size.
_MAX_CENTERED_DEVIATION = 0.2  # up to it, the principal point is at the image's center
_MAX_RESOLUTION_DEVIATION = 0.07  # from a common resolution
_MAX_ASPECT_DEVIATION = 0.03


def has_same_aspect(source_size: tuple[int, ...], size: tuple[int, ...]) -> bool:
    """Check whether one image can be a resized version of another.

    Args:
        source_size: Two side lengths, in pixels.
        size: The other image's side lengths, in the same order.

    Returns:
        True if the aspect ratios differ by less than the rounding of the smaller image's sides.
    """
    tolerance = max(sum(source_size), sum(size)) / 2
    return abs(source_size[0] * size[1] - source_size[1] * size[0]) < tolerance


def fit_camera_to_image(camera: Camera, width: int, height: int, name: str) -> Camera:
    """Rescale intrinsics that are for another resolution.

    Args:
        camera: If it has no image size, its principal point indicates one.
        width: The image's width in pixels.
        height: The image's height in pixels.
        name: The image's name, for messages.

    Returns:
        The intrinsics for the image, with its size.

    Raises:
        InputError: The intrinsics are for another aspect ratio.
    """
    if camera.width or camera.height:
        scale = width / camera.width if camera.width else height / (camera.height or height)
        size = (camera.width or round(width / scale), camera.height or round(height / scale))
        source = "its camera"
    else:
        size = _infer_image_size(camera, width, height, name)
        source = f"its camera's principal point ({camera.cx:g}, {camera.cy:g}) implies"
    if size == (width, height):
        return camera._replace(width=width, height=height)
    sizes = f"{name}: has {width} x {height} pixels, but {source} {size[0]} x {size[1]}"
    advice = f"give the intrinsics of this image, with the width {width} and the height {height}"
    if min(size) < 1 or not has_same_aspect(size, (width, height)):
        raise InputError(f"{sizes}, which is another aspect ratio; {advice}")
    if not (camera.width or camera.height):
        logging.getLogger(__name__).warning(
            f"{sizes}, so the intrinsics are rescaled. If the image is cropped instead, {advice}."
        )
    return camera.rescale(width / size[0])._replace(width=width, height=height)


def _infer_image_size(camera: Camera, width: int, height: int, name: str) -> tuple[int, int]:
    """Infer the width and height that intrinsics are for, from their principal point."""
    implied_size = np.maximum(2 * np.array([camera.cx, camera.cy]) + 1, 1)
    log_ratios = np.log(implied_size / (width, height))
    if np.abs(log_ratios).max() <= _MAX_CENTERED_DEVIATION:
        return width, height
    candidates = np.concatenate([_COMMON_RESOLUTIONS, _COMMON_RESOLUTIONS[:, ::-1]])
    deviations = np.abs(np.log(implied_size / candidates)).max(1)
    matches = [
        (int(candidates[index, 0]), int(candidates[index, 1]))
        for index in deviations.argsort()
        if deviations[index] < _MAX_RESOLUTION_DEVIATION
    ]
    if matches:
        return next(
            (size for size in matches if has_same_aspect(size, (width, height))), matches[0]
        )
    is_inside = -0.5 <= camera.cx < width and -0.5 <= camera.cy < height
    if is_inside:
        return width, height  # a crop
    if np.ptp(log_ratios) < _MAX_ASPECT_DEVIATION:
        scale = np.exp(log_ratios.mean())
        return round(width * scale), round(height * scale)
    raise InputError(
        f"{name}: its camera's principal point ({camera.cx:g}, {camera.cy:g}) lies outside its "
        f"{width} x {height} pixels; add the width and the height that the intrinsics are for"
    )
