import numpy as np
import pytest

from pointmend.inference.meshing.enclosure import Enclosure
from pointmend.inference.meshing.measured_field import fit_patches, thin_to_noise_level
from pointmend.inference.meshing.occupancy import remove_false_parts, remove_fringes
from tests.inference.meshing.fields import make_ball_field, sample_dense_volume
from tests.inference.meshing.test_measured_field import sample_directions

SPHERE = 0.25 * sample_directions(5000)


def apply_rule(remove, field, points, queries):
    """Return whether ``queries`` are inside ``field`` after ``remove`` has corrected it."""
    scan = thin_to_noise_level(points)
    enclosure = Enclosure(scan.points, scan.spacing)
    occupancy = sample_dense_volume(field)
    assert (occupancy.interpolate_values(np.array(queries)) > 0).all()
    remove(occupancy, fit_patches(scan, enclosure), enclosure)
    return (occupancy.interpolate_values(np.array(queries)) > 0).tolist()


@pytest.mark.parametrize(("max_x", "is_part_kept"), [(1, False), (0.2, True), (0, True)])
def test_remove_false_parts_keeps_part_only_if_it_joins_at_gap_in_scan(max_x, is_part_kept):
    field = make_ball_field((0, 0, 0, 0.25), (0.36, 0, 0, 0.15))
    points = SPHERE[SPHERE[:, 0] < max_x]
    is_inside = apply_rule(remove_false_parts, field, points, [[0, 0, 0], [0.4, 0, 0]])
    assert is_inside == [True, is_part_kept]


def test_remove_false_parts_keeps_hidden_half_that_covers_inner_surfaces():
    inner_spheres = [0.3 * SPHERE[:600] + (-0.09, y, 0) for y in (-0.1, 0.1)]
    points = np.concatenate([SPHERE[SPHERE[:, 0] < 0], *inner_spheres])
    field = make_ball_field((0, 0, 0, 0.25))
    assert apply_rule(remove_false_parts, field, points, [[0.15, 0, 0]]) == [True]


def test_remove_fringes_keeps_interior_and_parts_that_reach_far():
    field = make_ball_field((0, 0, 0, 0.25), (-0.27, 0, 0, 0.04), (0, 0.38, 0, 0.15))
    queries = [[-0.23, 0, 0], [0, 0.3, 0], [-0.29, 0, 0]]
    assert apply_rule(remove_fringes, field, SPHERE, queries) == [True, True, False]
