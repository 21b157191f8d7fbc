"""One model under Inductor itself. ``make test-compile`` checks them all."""

import pytest
from torch._inductor import config as inductor_config

from tests.helpers import build_minimal_module
from tests.networks.compilation import QUICK_BUILD_OPTIONS, compare_compiled_step

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_step_compiled_by_inductor_matches_eager_values_and_gradients():
    module = build_minimal_module("fc")

    with inductor_config.patch({"compile_threads": 1, **QUICK_BUILD_OPTIONS}):
        errors = compare_compiled_step(module)

    assert max(errors) < 1e-4
