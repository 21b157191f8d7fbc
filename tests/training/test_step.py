"""``compile=True`` compiles once for each job, and trains as eager mode does."""

import pickle
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn
from torch._functorch._aot_autograd.autograd_cache import check_cacheable
from torch.utils.data import DataLoader

from pointmend.data import as_batch
from pointmend.losses import Chamfer, Ramp, WeightedLoss
from pointmend.networks import create_network
from pointmend.networks.blocks import BatchNorm
from pointmend.training import CompletionModule
from pointmend.training.schedules import EpochDecay
from pointmend.training.step import CompiledStep, EagerStep
from tests.data.conditioned import AttributeData, ConditionedNetwork, PoinTrDataset
from tests.training.cuda_graph.emulation import EmulatedBackend, emulate_cuda_graphs
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer

pytestmark = [pytest.mark.slow, OWN_TRAINER]
# torch triggers it after a graph break, and hides it unless warnings are errors.
IGNORE_GRAD_WARNING = pytest.mark.filterwarnings("ignore:The .grad attribute")


class NormalizedNetwork(nn.Module):
    """Has torch's batch norm, and pointmend's, which it calls twice in a step."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3, bias=False)
        self.torch_norm = nn.BatchNorm1d(3)
        self.block_norm = BatchNorm(3)

    def forward(self, partial):
        points = self.torch_norm(self.layer(partial).flatten(0, 1)).view_as(partial).tanh()
        return self.block_norm(self.block_norm(points.repeat(1, 9, 1)).tanh()[:, :16])


@pytest.fixture
def compiled_graphs(monkeypatch, request):
    """Every graph that is compiled, by the backend that the test names."""
    graphs = []
    backend = torch._dynamo.lookup_backend(request.param)

    def record_graph(graph, inputs):
        graphs.append(graph)
        return backend(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    return graphs


@pytest.mark.filterwarnings("ignore:TensorFloat32 tensor cores", "ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(
    ("compiled_graphs", "accelerator"),
    [("aot_eager", "cpu"), pytest.param("inductor", "cuda", marks=pytest.mark.gpu)],
    indirect=["compiled_graphs"],
)
def test_compile_with_changing_momentum_ramp_and_last_batch_matches_eager_in_one_graph(
    compiled_graphs, accelerator
):
    networks = {True: NormalizedNetwork()}
    networks[False] = deepcopy(networks[True])
    for is_compiled, network in networks.items():
        loss = WeightedLoss({"final": Chamfer()}, {"final": 1}, {"final": Ramp([2], [0.1, 1])})
        optimizer = partial(torch.optim.SGD, lr=0.01)
        schedule = EpochDecay(every=2, factor=0.9, momentum=0.9)
        module = CompletionModule(network, loss, optimizer, schedule, compile=is_compiled)
        trainer = make_quiet_trainer(max_epochs=10, accelerator=accelerator, limit_val_batches=0)
        trainer.fit(module, DataLoader(make_pairs(5), batch_size=2))

    assert len(compiled_graphs) == 1
    assert networks[True].torch_norm.momentum == pytest.approx(0.9 * 0.5**4)
    torch.testing.assert_close(
        networks[True].state_dict(), networks[False].state_dict(), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_in_more_jobs_than_recompile_limit_compiles_each_job(compiled_graphs):
    with torch._dynamo.config.patch(recompile_limit=2):
        for depth in range(1, 4):
            network = nn.Sequential(*(nn.Linear(3, 3) for _ in range(depth)))
            trainer = make_quiet_trainer(max_epochs=1, limit_val_batches=0)
            trainer.fit(CompletionModule(network, compile=True), DataLoader(make_pairs(4), 2))

    assert len(compiled_graphs) == 3


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compiled_fit_keeps_other_compiled_functions_and_module_stays_picklable(compiled_graphs):
    double = torch.compile(lambda values: 2 * values)
    double(torch.ones(3))
    module = CompletionModule(nn.Linear(3, 3), compile=True)

    make_quiet_trainer(max_epochs=1, limit_val_batches=0).fit(module, DataLoader(make_pairs(2), 2))
    double(torch.ones(3))

    assert len(compiled_graphs) == 2
    assert pickle.loads(pickle.dumps(module)).hparams["compile"]


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_with_cuda_graph_compiles_once_and_matches_eager(compiled_graphs, monkeypatch):
    emulate_cuda_graphs(monkeypatch)
    # torch would compile again for the emulation's modes, which a real capture does not have.
    capture = torch.compiler.set_stance("force_eager")(EmulatedBackend.capture)
    monkeypatch.setattr(EmulatedBackend, "capture", capture)
    networks = {True: NormalizedNetwork()}
    networks[False] = deepcopy(networks[True])
    for uses_graphs, network in networks.items():
        schedule = EpochDecay(every=1, factor=0.5, momentum=0.9)
        module = CompletionModule(
            network, schedule=schedule, compile=uses_graphs, cuda_graph=uses_graphs
        )
        trainer = make_quiet_trainer(max_epochs=4, limit_val_batches=0)
        trainer.fit(module, DataLoader(make_pairs(5), batch_size=2))

    assert len(compiled_graphs) == 1
    torch.testing.assert_close(
        networks[True].state_dict(), networks[False].state_dict(), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_with_conditions_compiles_once_and_matches_eager(compiled_graphs):
    networks = {True: ConditionedNetwork()}
    networks[False] = deepcopy(networks[True])
    for is_compiled, network in networks.items():
        trainer = make_quiet_trainer(max_epochs=1, limit_val_batches=0)
        trainer.fit(CompletionModule(network, compile=is_compiled), AttributeData(batch_size=2))

    assert len(compiled_graphs) == 1
    torch.testing.assert_close(networks[True].state_dict(), networks[False].state_dict())


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_with_strings_in_batches_compiles_once(compiled_graphs):
    module = CompletionModule(nn.Linear(3, 3), compile=True)

    make_quiet_trainer(max_epochs=1, limit_val_batches=0).fit(module, DataLoader(PoinTrDataset()))

    assert len(compiled_graphs) == 1


def compute_step_terms(step, network, partial):
    loss = WeightedLoss({"final": Chamfer()}, {"final": 1})
    terms, _ = step.compute_terms(network, loss, as_batch((partial, partial)), None, False)
    return terms


def make_built_in_network():
    widths = {"point_widths": [4, 4], "code_widths": [4, 4], "decoder_widths": [4]}
    return create_network("fc", output_points=8, **widths)


def flip_if_negative(_layer, _inputs, output):
    return -output if output.sum() < 0 else output


@IGNORE_GRAD_WARNING
@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_user_network_with_graph_break_matches_eager_without_warning(compiled_graphs):
    class BranchingNetwork(nn.Linear):
        def training_forward(self, batch):
            return flip_if_negative(self, (), self(batch.partial))

    arguments = (BranchingNetwork(3, 3), torch.rand(2, 16, 3))

    actual = compute_step_terms(CompiledStep(), *arguments)

    assert len(compiled_graphs) > 1
    torch.testing.assert_close(actual, compute_step_terms(EagerStep(), *arguments))


@IGNORE_GRAD_WARNING
@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_built_in_network_with_graph_break_in_hook_warns_once(compiled_graphs):
    network = make_built_in_network()
    next(network.children()).register_forward_hook(flip_if_negative)
    arguments = (network, torch.rand(2, 16, 3))
    step = CompiledStep()

    with pytest.warns(UserWarning, match="several graphs for this step: Data-dependent"):
        compute_step_terms(step, *arguments)
    actual = compute_step_terms(step, *arguments)

    torch.testing.assert_close(actual, compute_step_terms(EagerStep(), *arguments))


@pytest.mark.parametrize("compiled_graphs", ["eager"], indirect=True)
def test_compile_built_in_network_with_invalid_input_raises_original_error(compiled_graphs):
    with pytest.raises(ValueError, match="partial must have shape"):
        compute_step_terms(CompiledStep(), make_built_in_network(), torch.rand(2, 0, 3))


def test_compile_with_failing_backend_raises_without_second_attempt(monkeypatch):
    graphs = []

    def fail_to_compile(graph, inputs):
        graphs.append(graph)
        raise RuntimeError("no C++ compiler")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=fail_to_compile))

    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed):
        compute_step_terms(CompiledStep(), make_built_in_network(), torch.rand(2, 4, 3))

    assert len(graphs) == 1


def test_compile_with_chamfer_loss_gives_graph_that_disk_cache_accepts(monkeypatch):
    graphs = []

    def check_graph(graph, _inputs):
        check_cacheable(graph)
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=check_graph))
    compute_step_terms(CompiledStep(), make_built_in_network(), torch.rand(2, 16, 3))

    assert len(graphs) == 1
