import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pointmend.structures import Similarity
from pointmend.structures.similarity import build_rotation_matrix


@given(st.integers(0, 2**31))
def test_similarity_undone_is_inverse(seed):
    rng = np.random.default_rng(seed)
    rotation = build_rotation_matrix("y", rng.random())
    frame = Similarity(rotation, rng.normal(size=3), rng.uniform(0.1, 9))
    points = rng.normal(size=(4, 3))
    np.testing.assert_allclose(frame.undone().enter(points), frame.leave(points), atol=1e-9)
