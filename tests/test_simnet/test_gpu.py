"""The GPU path. Tests marked `cuda` need a card, and the rest check the same code without one."""

import copy
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import curricula
import simnet
import studies
from curricula import InputError, Phase
from simnet import engines
from simnet.diagnostics import performance, table
from simnet.learning.cohort import Cohort
from simnet.runtime import devices
from studies.execution import cluster
from studies.execution.placing import placed
from studies.execution.planning import Planner
from tests import lab  # noqa: F401
from tests.samples import DEVICES

torch = pytest.importorskip("torch")
from simnet.engines.torch import graphs, learner, optimisers, training  # noqa: E402
from simnet.engines.torch.lessons import Lessons  # noqa: E402
from simnet.engines.torch.memories import Memories  # noqa: E402
from simnet.model.stacks import convolution, pooling  # noqa: E402
from simnet.model.stacks.resident import Resident  # noqa: E402
from tests import stand_ins  # noqa: E402

PLAIN, DEEP = simnet.nonmodular(7), simnet.nonmodular([6, 5], activation="elu", control_biases=True)
CLASSES = simnet.nonmodular([8, 8], activation="tanh", output="softmax")


def adam(**settings):
    return simnet.Adam(**{"rate": 0.003, "batch": 12} | settings)


def descent(**settings):
    return simnet.Backprop(**{"rate": 0.2, "batch": 12} | settings)


def labelled():
    rng = np.random.default_rng(0)
    test = curricula.Environment(rng.random((16, 9)), {"letter": list("abcd") * 4})
    return curricula.Environment(rng.random((160, 9)), {"letter": list("abcd") * 40}, test=test)


WORLDS = {
    "retina": lambda digits: (curricula.what_where(), curricula.forgetting(["what", "where"], 2)),
    "cued": lambda digits: (curricula.cued_what_where(), [Phase(None, 1, arity=1), Phase(None, 1)]),
    "sluggish": lambda digits: (curricula.dimensions(2, 2), [Phase(None, 4, arity=1, sluggish=0.5)]),
    "images": lambda digits: (curricula.image_routing(folder=digits), [Phase(None, 2, arity=1), Phase(None, 2)]),
    "split": lambda digits: (
        curricula.Drawn(curricula.split, labelled=labelled()),
        [Phase("task1", 2), Phase("task2", 2)],
    ),
    "permuted": lambda digits: (curricula.Permuted(labelled(), 2), [Phase("task1", 1), Phase("task2", 1)]),
}
CASES = {
    "adam": ("cued", DEEP, adam(l2=1e-3)),
    "autoencoder": ("images", simnet.Autoencoder(3), adam(batch=48, l2=1e-5)),
    "repeated": ("images", simnet.Autoencoder(3), adam(batch=480, contexts="all")),
    "experts": ("cued", simnet.Experts([5, 0], gate="both"), adam()),
    "modules": ("retina", simnet.modular(what=[4, 3], where=[3, 3]), adam(l2=1e-3)),
    "momentum": ("retina", PLAIN, descent()),
    "clip": ("retina", PLAIN, descent(clip=0.05, targets="exact")),
    "pcgrad": ("cued", PLAIN, descent(pcgrad=1, contexts="split")),
    "hebbian": ("sluggish", PLAIN, descent(batch=1, hebbian=0.01)),
    "ewc": ("split", CLASSES, adam(loss="cross-entropy", ewc=100, restart=False)),
    "si": ("permuted", CLASSES, adam(loss="cross-entropy", si=1)),
    "lwf": ("split", CLASSES, adam(loss="cross-entropy", lwf=1)),
    "replay": ("split", CLASSES, adam(replay=8)),
    "agem": ("retina", PLAIN, descent(agem=20)),
    "gating": ("retina", PLAIN, descent(gating=0.5)),
    "late": ("retina", simnet.nonmodular([5, 4], late_inputs={2: [0, 7]}), descent()),
    "plug-ins": (
        "retina",
        simnet.nonmodular(5, activation="softsign"),
        simnet.rule("rmsprop", rate=0.01, batch=12, loss="log_cosh", tether=0.1),
    ),
}
EAGER = {"noise": ("retina", PLAIN, descent(noise=0.1)), "module": ("retina", simnet.Module("recurrent"), adam())}
"""Their steps are not replayed."""
cases = pytest.mark.parametrize("case", CASES)


def train(case, digits, device, **options):
    world, architecture, rule = (CASES | EAGER)[case]
    env, curriculum = WORLDS[world](digits)
    return simnet.train(
        env, architecture, curriculum, rule=rule, engine="torch", device=device, **{"replications": 3} | options
    )


def numbers(run):
    return simnet.diagnose(run, along=["ct2", "sd", "mie"])


def assert_same_diagnostics(one, other):
    for name in ("networks", "tasks", "history"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), rtol=5e-3, atol=5e-4)
    assert one.absent == other.absent


def on_meta(value):
    if isinstance(value, torch.Tensor):
        return value.to("meta")
    if isinstance(value, list):
        return [on_meta(each) for each in value]
    if isinstance(value, Lessons | Memories):
        vars(value := copy.copy(value)).update(on_meta(vars(value)))
    return {name: on_meta(each) for name, each in value.items()} if isinstance(value, dict) else value


@cases
def test_a_step_passes_nothing_between_host_and_device(case, digits, monkeypatch):
    checked = []

    class Shadowed(learner.Learner):
        def enter(self, stage, first):
            self.stage = stage
            super().enter(stage, first)

        def step(self, **batch):
            """Once in each stage, a twin on `meta` takes it too."""
            if self.stage not in checked:
                twin = learner.Learner(self.model, self.cohort, on_meta(self.lessons), torch.device("meta"))
                twin.enter(self.stage, first=True)
                twin.memories, moved = on_meta(self.memories), on_meta(batch)
                twin.step(**moved)
                with stand_ins.NoTraffic():
                    twin.step(**moved)
                checked.append(self.stage)
            super().step(**batch)

    monkeypatch.setattr(training, "Learner", Shadowed)
    monkeypatch.setattr(learner, "optimiser", optimisers.ByFormula)  # PyTorch's fused Adam refuses `meta`
    train(case, digits, "cpu")
    assert len(checked) >= 1


@cases
def test_a_replayed_step_gives_the_same_bits(case, digits, monkeypatch):
    monkeypatch.setattr(convolution, "pooled_product", pooling.plain)
    plainly, before = train(case, digits, "cpu"), stand_ins.Graph.replays
    monkeypatch.setattr(graphs, "serve", lambda device: True)
    monkeypatch.setattr(graphs, "Graph", stand_ins.Graph)
    np.testing.assert_array_equal(train(case, digits, "cpu").outcome.weights, plainly.outcome.weights)
    assert stand_ins.Graph.replays > before + 5


def test_threads_capture_one_at_a_time(digits, monkeypatch):
    inside, most = [], []

    class Slow(stand_ins.Graph):
        def __init__(self, work):
            inside.append(self)
            time.sleep(0.05)
            super().__init__(work)
            most.append(len(inside))
            inside.pop()

    monkeypatch.setattr(graphs, "serve", lambda device: True)
    monkeypatch.setattr(graphs, "Graph", Slow)
    train("momentum", digits, "cpu", replications=40, workers=4)
    assert most == [1] * 8


@pytest.mark.parametrize("case", ["adam", "autoencoder", "experts", "clip", "late", "si", "lwf", "module"])
def test_measures_and_diagnostics_of_tensors_equal_those_of_arrays(case, digits, monkeypatch):
    run = train(case, digits, "cpu")
    expected, env = numbers(run), run.environment(0)
    np.testing.assert_allclose(
        *(each.measure(env, run.cohort.rule.targets) for each in (Resident.of(run.networks, "cpu"), run.networks)),
        rtol=1e-4,
    )
    monkeypatch.setattr(table._Examiner, "_stays_on_device", lambda _, each: each in performance.ON_ANY_DEVICE)
    assert_same_diagnostics(numbers(run), expected)


@pytest.fixture
def two_cards(monkeypatch):
    card = types.SimpleNamespace(name="A card", total_memory=24 * 2**30)
    facts = {"is_available": True, "device_count": 2, "current_device": 1, "get_device_properties": card}
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)


def test_a_card_is_taken_by_work_that_gains_from_it(two_cards):
    env = curricula.Environment(np.zeros((4, 784)), {"t": np.eye(4)})

    def place(hidden, batch, engine=None, device=None):
        cohort = Cohort(simnet.nonmodular(hidden), curricula.Curriculum([Phase()]), descent(batch=batch), np.zeros(0))
        return engines.place(env, cohort, engine, device)

    assert place(400, 128) == place(10, 96, "torch") == place(10, 2, device="cuda") == ("torch", "cuda:1")
    assert place(10, 96) == place(400, 1) == place(400, 128, device="cpu") == ("numba", "cpu")
    assert place(400, 128, "numba") == ("numba", "cpu") and place(10, 1, "torch") == ("torch", "cpu")
    assert place(10, 1, "torch", "cuda:0") == ("torch", "cuda:0") and devices.at_once("cuda", 16) == 4
    for device, cause in [("cuda:2", "last GPU is 'cuda:1'"), ("gpu", "such as 'cuda:1'"), (0, "not 0")]:
        with pytest.raises(InputError, match=cause):
            place(400, 128, device=device)


def test_a_study_is_planned_for_its_workers_cards_under_the_same_keys(digits):
    study = studies.read("multitask-autoencoder", set={"environment.folder": str(digits), "recorded": 0})
    card = devices.Card("cuda:0", "A card", 8)

    def plan(answers, device=None):
        remote = cluster.Cluster(types.SimpleNamespace(run=lambda *_, **__: answers))
        conditions, _ = placed(study.conditions, device, remote.find)
        assert [each.job.key for each in conditions] == [each.job.key for each in study.conditions]
        nothing_stored = types.SimpleNamespace(missing=lambda key, start, stop: [range(start, stop)])
        chunks = Planner(study, conditions[-1:]).ready(nothing_stored)
        return {(chunk.pieces[0].job.device, len(chunk)) for _, chunk in chunks}

    assert plan({"a": card, "b": card}) == plan({}, "cuda") == {("cuda", 20)}
    assert plan({"a": card, "b": None}) == plan({}) == plan({"a": card}, "cpu") == {("cpu", 1)}
    with pytest.raises(InputError, match="on the worker b: no GPU"):
        plan({"a": card, "b": InputError("no GPU")}, "cuda")


@pytest.mark.parametrize("device", DEVICES)
def test_the_callers_precision_changes_no_bit_and_is_kept(digits, device):
    script = f"""if True:
        import torch, curricula, simnet
        env, plan = curricula.image_routing(folder={str(digits)!r}), [curricula.Phase(None, 1)]

        def results():
            nets = simnet.Autoencoder(8), simnet.nonmodular(64)
            runs = [simnet.train(env, net, plan, rule=simnet.Adam(), engine="torch", device={device!r}) for net in nets]
            return [(run.outcome.weights.tobytes(), simnet.diagnose(run, ["ct2"]).networks["ct2"][0]) for run in runs]

        expected = results()
        torch.backends.fp32_precision = "tf32"
        assert results() == expected
        torch.backends.fp32_precision = "none"
        assert torch.backends.cuda.matmul.fp32_precision == "none"
        torch.set_float32_matmul_precision("medium")
        torch.set_default_dtype(torch.float64)
        with torch.autocast({device!r}):
            assert results() == expected
        assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.cuda
@pytest.mark.parametrize("case", [*CASES, *EAGER])
def test_a_card_gives_what_the_cpu_gives(case, digits):
    here, there = (train(case, digits, device) for device in ("cpu", "cuda"))
    assert there.device == f"cuda:{torch.cuda.current_device()}"
    np.testing.assert_allclose(there.outcome.weights, here.outcome.weights, atol=1e-3)
    assert_same_diagnostics(numbers(there), numbers(here))


@pytest.mark.cuda
def test_threads_share_a_card_without_changing_a_bit(digits):
    def weights(case):
        return train(case, digits, "cuda").outcome.weights.tobytes()

    alone, held = [weights(case) for case in (*CASES, *EAGER)], torch.cuda.memory_allocated()
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(weights, [*CASES, *EAGER] * 2)) == alone * 2
    assert torch.cuda.memory_allocated() < held + 2**30


@pytest.mark.cuda
def test_a_module_that_draws_and_has_a_mask_repeats_itself_on_a_card():
    class Masked(torch.nn.Linear):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, outputs)
            self.register_buffer("mask", torch.arange(inputs) % 2 == 0)

        def forward(self, x):
            return super().forward(torch.nn.functional.dropout(x * self.mask, 0.2, self.training))

    state, net = torch.cuda.get_rng_state(), simnet.Module(lambda inputs, outputs: Masked(inputs, outputs))
    runs = [simnet.train(curricula.what_where(), net, [Phase(None, 3)], rule=adam(), device="cuda") for _ in range(2)]
    assert runs[0].final.equals(runs[1].final) and torch.equal(state, torch.cuda.get_rng_state())


@pytest.mark.cuda
def test_a_study_on_a_card_gives_the_same_bytes_in_parts_and_on_a_cluster(digits, tmp_path):
    distributed = pytest.importorskip("distributed")
    study = studies.read("multitask-classifier", replications=6, set={"environment.folder": str(digits)})
    options = {"device": "cuda", "report": False}
    whole = studies.run(study, tmp_path / "whole", **options)
    studies.run(study, tmp_path / "parts", only={"size": 10}, workers=1, **options)
    studies.run(study, tmp_path / "parts", **options)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.Client(n_workers=1, threads_per_worker=4, set_as_default=False, **local) as client:
        studies.run(study, tmp_path / "cluster", scheduler=client, **options)
    assert len({(tmp_path / name / "final.csv").read_bytes() for name in ("whole", "parts", "cluster")}) == 1
    assert whole.provenance["device"] == torch.cuda.get_device_name()
