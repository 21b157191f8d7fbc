"""The attributes of filled points."""

import numpy as np

from pointmend.inference.postprocess.attributes import compute_filled_attributes


def test_compute_filled_attributes_copies_nearest_splat_and_zeros_other_attributes():
    core = np.eye(3, dtype=np.float32)
    names = ("f_dc_0", "f_rest_44", "opacity", "scale_0", "rot_0")
    attributes = dict.fromkeys((*names, "label"), np.float32([1, 2, 3]))
    actual = compute_filled_attributes(attributes, core, 1.2 * core[[2, 0]], np.eye(3))
    np.testing.assert_equal(actual, dict.fromkeys(names, (3, 1)) | {"label": (0, 0)})
