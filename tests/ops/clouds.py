"""Degenerate and extreme clouds for comparing backends."""

import torch
from hypothesis import strategies as st

_FINITE_KINDS = ("blob", "lattice", "identical", "plane", "heavy tail", "far")
finite_cloud_kinds = st.sampled_from(_FINITE_KINDS)


def make_cloud(kind, shape, generator):
    """Generate clouds, ``(*shape, 3)``, of one of the finite kinds or of kind ``"non-finite"``."""
    points = torch.randn(*shape, 3, generator=generator)
    if kind == "lattice":  # many equal distances
        return (points * 2).round() / 4
    if kind == "identical":
        return torch.full_like(points, 0.25)
    if kind == "plane":
        return points * torch.tensor([1.0, 0.0, 0.1])
    if kind == "heavy tail":
        return points**9
    if kind == "far":
        return points * 0.01 + 1000
    if kind == "non-finite":
        for value in (torch.nan, torch.inf, -torch.inf, 3e38):
            points[torch.rand(points.shape, generator=generator) < 0.03] = value
    return points


@st.composite
def draw_batches(draw, sizes=(1, 2, 15, 16, 17, 100, 256, 257, 700)):
    """Draw the arguments of a search: queries, points, and the optional lengths of each."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    kind = draw(st.sampled_from([*_FINITE_KINDS, "non-finite"]))
    batch_size = draw(st.integers(1, 3))
    clouds = []
    lengths = []
    for _ in range(2):
        size = draw(st.sampled_from(sizes))
        clouds.append(make_cloud(kind, (batch_size, size), generator))
        has_padding = draw(st.booleans())
        lengths.append(
            torch.randint(1, size + 1, (batch_size,), generator=generator) if has_padding else None
        )
    return *clouds, *lengths
