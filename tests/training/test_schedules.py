"""Learning rate schedules."""

import pytest

from pointmend.training.schedules import WarmupCosine


def test_warmup_cosine_rises_and_ends_at_zero():
    factors = [WarmupCosine(0.1)(step, 100) for step in (0, 9, 50, 100)]
    assert factors == pytest.approx([0.1, 0.98, 0.5, 0], abs=0.01)
