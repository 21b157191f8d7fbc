from functools import cache, partial

import pytest
import torch
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.profilers import PyTorchProfiler

from pointmend.errors import InputError
from pointmend.experiments.config.composition import compose
from pointmend.experiments.trainer import build_trainer, choose_hardware
from pointmend.training import CudaSettings
from tests.experiments.helpers import read_metrics, train_tiny, train_toy
from tests.figures import skip_drawing
from tests.training.toy import read_logged_values

pytestmark = pytest.mark.slow

compose_cached = cache(compose)


def choose_precision(*overrides):
    return choose_hardware(compose_cached("train", overrides)).precision


@pytest.mark.parametrize(("is_supported", "expected"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_mixed_precision_on_gpu_follows_bfloat16_support(monkeypatch, is_supported, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: is_supported)
    assert choose_precision() == expected
    assert choose_precision("hardware=gpu_amp") == expected
    assert choose_precision("hardware=gpu") == "32-true"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((), ("high", True)),
        (("hardware.matmul_precision=highest", "+trainer.benchmark=false"), ("highest", None)),
    ],
)
def test_build_trainer_passes_hardware_keys_to_cuda_settings(tmp_path, overrides, expected):
    trainer = build_trainer(compose("train", ["hardware=cpu", *overrides]), [], tmp_path)
    (settings,) = [item for item in trainer.callbacks if isinstance(item, CudaSettings)]
    assert (settings.matmul_precision, settings.cudnn_benchmark) == expected


def test_auto_precision_on_cpu_follows_bfloat16_support_and_preset(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": False})
    assert choose_precision() == "32-true"

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert choose_precision() == "bf16-mixed"
    assert choose_precision("model=pointr") == "bf16-mixed"
    assert choose_precision("model=vepcn", "size=small") == "bf16-mixed"
    assert choose_precision("hardware=cpu") == "32-true"
    assert choose_precision("model=vepcn") == "32-true"
    assert choose_precision("model=pointr", "size=small") == "32-true"


@pytest.mark.parametrize("override", ["callbacks=1", "callbacks=[ema]", "plugins=text"])
def test_build_trainer_with_plain_value_for_object_raises_with_key(tmp_path, override):
    config = compose("train", ["hardware=cpu", f"+trainer.{override}"])
    with pytest.raises(InputError, match=f"trainer.{override.partition('=')[0]}: expected the"):
        build_trainer(config, [], tmp_path)


def sum_last_losses(run_directory):
    return sum(read_logged_values(run_directory, "train/loss")[-4:])


def read_score(run_directory):
    return read_metrics(run_directory)["cd_l1"]


# After so few steps, VE-PCN's running statistics lag so far behind that its score is noise.
@pytest.mark.parametrize(
    ("model", "error_readers"),
    [("sfa_rfa", (sum_last_losses, read_score)), ("vepcn", (sum_last_losses,))],
    ids=["sfa", "vepcn"],
)
@skip_drawing()
def test_bfloat16_training_with_clipping_learns_like_float32(tmp_path, model, error_readers):
    overrides = [f"model={model}", "trainer.max_steps=12", "trainer.gradient_clip_val=1"]
    overrides += ["trainer.log_every_n_steps=1", "trainer.check_val_every_n_epoch=99"]
    overrides += ["data.train_shapes=4", "data.val_shapes=2", "data.views=1", "data.batch_size=2"]
    train_tiny(tmp_path / "untrained", *overrides, "optim.lr=1e-12")
    train_tiny(tmp_path / "float32", *overrides, "hardware.precision=32")
    train_tiny(tmp_path / "bfloat16", *overrides, "hardware.precision=bf16-mixed")

    for read_error in error_readers:
        initial_error = read_error(tmp_path / "untrained")
        float32_gain = initial_error - read_error(tmp_path / "float32")
        bfloat16_gain = initial_error - read_error(tmp_path / "bfloat16")
        assert bfloat16_gain != float32_gain
        assert bfloat16_gain > 0.5 * float32_gain > 0


@pytest.mark.parametrize(
    ("profiler", "entry"), [("simple", "run_training_batch"), ("pytorch", "aten::")]
)
@pytest.mark.filterwarnings("ignore:The PyTorch Profiler default schedule")  # of a short run
@skip_drawing()
def test_profiler_writes_its_report_into_run_directory(
    tmp_path, capsys, monkeypatch, profiler, entry
):
    # By default it lists the 20 slowest rows, which need not include an operator.
    make_profiler = partial(PyTorchProfiler, row_limit=-1)
    monkeypatch.setattr("pytorch_lightning.trainer.setup.PyTorchProfiler", make_profiler)
    train_toy(tmp_path, "trainer.max_steps=6", f"trainer.profiler={profiler}")
    assert entry in (tmp_path / "fit-profile.txt").read_text()
    assert f"The profile is in {tmp_path}" in capsys.readouterr().out


@pytest.mark.parametrize("template", ["%s", "[%s]"])
def test_build_trainer_accepts_one_callback_or_list(tmp_path, template):
    value = template % "{_target_:pytorch_lightning.callbacks.Timer}"
    config = compose("train", ["hardware=cpu", f"+trainer.callbacks={value}"])
    assert isinstance(build_trainer(config, [], tmp_path).callbacks[0], Timer)
