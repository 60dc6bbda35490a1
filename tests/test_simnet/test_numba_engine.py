import itertools
import os
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import curricula
import simnet
from curricula import Connections, Phase, Units
from simnet import Backprop, engines
from simnet.engines.numba import packing
from simnet.engines.numba.arrangement import Arrangement
from simnet.learning.cohort import Cohort
from simnet.runtime import streams
from tests import processes
from tests.samples import random_environment
from tests.twin import check

PLAN = [Phase("t0", 3), Phase(None, 3), Phase("t1", 2)]


def force(monkeypatch, networks, sparse):
    monkeypatch.setattr(packing, "choose", lambda shape, on, *rest: Arrangement(shape, on if sparse else None, *rest))
    monkeypatch.setattr(Arrangement, "networks", lambda *_: networks)
    monkeypatch.setattr(Arrangement, "usual", networks)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_masks_and_curricula(seed):
    rng = np.random.default_rng(seed)
    widths, hidden = rng.integers(1, 7, rng.integers(1, 5)), rng.integers(1, 24, rng.integers(1, 4))
    env = random_environment(rng, rng.integers(1, 12), rng.integers(1, 50), widths, rng.choice([0.1, 1]), seed % 3 == 0)
    sizes = [env.n_inputs, *hidden, env.n_outputs]
    masks = [rng.random(shape) < rng.choice([0.6, 1]) for shape in itertools.pairwise(sizes)]
    plan = [Phase(rng.choice(env.tasks, rng.integers(1, len(widths) + 1), False), rng.integers(1, 4)) for _ in range(3)]
    rule = Backprop(
        rng.uniform(0.05, 0.5), rng.choice([0, 0.5, 0.9]), seed % 4 > 0, targets=rng.choice(["margin", "exact"])
    )
    check(env, simnet.masked(masks), plan, rule)


@pytest.mark.parametrize(("sparse", "batch"), [(False, 1), (True, 1), (False, 19)])
def test_every_arrangement_of_lanes_is_right_and_gives_the_same_bits(monkeypatch, sparse, batch):
    rng, outcomes = np.random.default_rng(1), []
    net = simnet.masked([rng.random(shape) < 0.8 for shape in [(37, 23), (23, 43), (43, 5)]])
    env = random_environment(rng, 7 + batch, inputs=37, on=0.4)
    rule = Backprop((0.4, 0.1, 0.2), noise=0.1, ewc=int(not sparse and batch == 1), batch=batch)
    for networks in (1, 2, 4, 8, 16):
        force(monkeypatch, networks, sparse)
        outcomes.append(check(env, net, PLAN, rule, count=networks + 1).outcome.between(0, 2))
    for outcome in outcomes[1:]:
        assert np.array_equal(outcome.weights, outcomes[0].weights)
        assert np.array_equal(outcome.values, outcomes[0].values)


@pytest.mark.parametrize("batch", [5, 70, 150])
def test_skipping_zeros_in_a_batch_is_right_and_changes_no_bit(monkeypatch, batch):
    env, outcomes = random_environment(np.random.default_rng(batch), 160, inputs=131, on=0.15), []
    net, rule = simnet.nonmodular(100, 70, activation="relu"), Backprop(0.02, batch=batch, init="fan-in")
    force(monkeypatch, 1, False)
    for skips in (True, False):
        monkeypatch.setattr(Arrangement, "skipping", lambda *_, skips=skips: (skips,) * 3)
        outcomes.append(check(env, net, [Phase(None, 2)], rule, count=1).outcome)
    assert np.array_equal(*(each.weights for each in outcomes))


@pytest.mark.parametrize("settings", [{}, {"method": "adam", "batch": 4, "rate": 0.01}])
def test_a_phase_that_a_remedy_leaves_alone_has_the_same_bits_beside_lanes_that_it_holds(retina, settings):
    plan = [Phase("what", 200, until_sse=12), Phase("where", 5)]
    rule = simnet.rule(**{"rate": 0.4, "ewc": 1} | settings)
    crowd = simnet.train(retina, simnet.nonmodular(18), plan, rule=rule, replications=40)
    assert crowd.final["epochs"].nunique() > 1
    for k in (0, 17, 39):
        alone = simnet.train(retina, simnet.nonmodular(18), plan, rule=rule, first=k)
        assert np.array_equal(alone.outcome.weights[0], crowd.outcome.weights[k])


def test_pcgrad_gives_the_same_bits_alone_and_in_a_crowd(retina):
    net, plan, rule = simnet.nonmodular(18), [Phase(None, 3)], Backprop(pcgrad=1)
    alone, crowd = (simnet.train(retina, net, plan, rule=rule, replications=count) for count in (1, 40))
    assert np.array_equal(alone.outcome.weights[0], crowd.outcome.weights[0])


@pytest.mark.parametrize("sparse", [False, True])
def test_layers_wider_than_the_registers(monkeypatch, sparse):
    force(monkeypatch, 1, sparse)
    env = random_environment(np.random.default_rng(2), 4, 70, (170, 9), on=0.3)
    check(env, simnet.nonmodular(370), PLAN, Backprop(0.02), count=1)


@pytest.mark.parametrize("momentum", [0, 0.3, 0.99])
def test_a_sparse_layer_survives_resets_of_its_scale(monkeypatch, momentum):
    force(monkeypatch, 4, True)
    env = random_environment(np.random.default_rng(3), 20, 30, on=0.1)
    check(env, simnet.nonmodular(6), [Phase(None, 280 if momentum > 0.9 else 8)], Backprop(0.002, momentum), count=1)


def test_the_papers_network(retina):
    plan = curricula.sequential(["where", "what"], [2, 3])
    check(retina, simnet.modular(what=12, where=3, shared=3), plan, Backprop(), count=2)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is x86")
def test_avx2_gives_the_same_bits_as_this_processor(retina, tmp_path):
    train = "simnet.train(curricula.what_where(), simnet.nonmodular(45, 30), [curricula.Phase(None, 9)])"
    line = [sys.executable, "-c", f"import curricula, simnet; {train}.save('there.npz')"]
    subprocess.run(line, cwd=tmp_path, env=os.environ | processes.WITHOUT_AVX512, check=True)
    here = simnet.train(retina, simnet.nonmodular(45, 30), [Phase(None, 9)])
    assert np.array_equal(simnet.load(tmp_path / "there.npz").parameters, here.networks.parameters)


REMEDIES = [{"clip": 0.2}, {"noise": 0.3}, {"ewc": 2.0}, {"pcgrad": 1.0}, {"pcgrad": 0.5}, {"loss": "cross-entropy"}]


@pytest.mark.parametrize("remedy", [*REMEDIES, {k: v for each in REMEDIES for k, v in each.items()}], ids=str)
def test_remedies_at_real_strength(remedy):
    env = random_environment(np.random.default_rng(4), widths=(2, 3, 1))
    architecture = simnet.modular(t0=[2, 1], t1=[1, 2], shared=[4, 3])
    run = check(env, architecture, PLAN, Backprop(0.3, spread=1, **remedy))
    plain = simnet.train(env, architecture, PLAN, rule=Backprop(0.3, spread=1), replications=3, seed=5)
    assert np.abs(run.weights[0][0] - plain.weights[0][0]).max() > 1e-3


@pytest.mark.parametrize("remedy", [*(each for each in REMEDIES if "ewc" not in each), {"rate": (0.4, 0.1)}], ids=str)
def test_remedies_at_zero_strength_change_nothing(monkeypatch, retina, remedy):
    """Beside a network that has the remedy, a plain one runs through its code at strength 0."""
    force(monkeypatch, 4, False)
    plan = curricula.sequential(["what", "where"], 3)
    plain, treated = (
        Cohort(simnet.nonmodular(18), plan, Backprop(**{"rate": 0.4} | each), streams.keys(0, range(2)))
        for each in ({}, remedy)
    )
    alone, together = (engines.train(retina, each, workers=1).weights for each in ([plain], [plain, treated]))
    assert np.array_equal(together[:2], alone) and not np.array_equal(together[2:], alone)


@pytest.mark.parametrize("remedy", ["l2", "ewc"])
def test_a_penalty_leaves_alone_the_phases_in_which_it_is_off(retina, remedy):
    def early(*later):
        plan = [Phase("what", 3), Phase("where", 3), *later]
        return (
            simnet.train(retina, simnet.nonmodular(18), plan, rule=Backprop(0.1, batch=2)).at(epoch=6).outcome.weights
        )

    assert np.array_equal(early(), early(Phase(None, 1, learning={remedy: 1})))


def test_ewc_fits_in_memory_beside_a_very_wide_layer():
    env, plan = random_environment(np.random.default_rng(9), 2, 2, (1, 1)), [Phase("t0", 1), Phase("t1", 1)]
    run = simnet.train(env, simnet.nonmodular(100_000), plan, rule=Backprop(ewc=1, spread=0.01))
    assert (run.final["status"] == "ok").all()


def test_zero_gradients_give_no_nan(retina):
    plan, rule = [Phase("what", 3), Phase(None, 3)], Backprop(pcgrad=1, ewc=1, spread=0)
    assert np.isfinite(simnet.train(retina, simnet.nonmodular(18), plan, rule=rule).outcome.weights).all()


@pytest.mark.parametrize("rule", [Backprop(0.2), Backprop(0.2, pcgrad=1, ewc=1)], ids=["plain", "remedies"])
@pytest.mark.parametrize("sparse", [False, True])
def test_cued_environments(monkeypatch, rule, sparse):
    force(monkeypatch, 4, sparse)
    plan = [Phase(None, 2, arity=1), Phase(["s1>r1", "s2>r2"], 2, rehearse=["s1>r2"], share=0.5), Phase(None, 1)]
    check(curricula.dimensions(2, 2, 2), simnet.modular(r1=[2, 2], shared=[3, 3]), plan, rule)


@pytest.mark.parametrize("options", [{}, {"resample": True}, {"interleave": True}], ids=str)
def test_rehearsal_of_tasks_with_their_own_items_and_shared_outputs(options):
    rows = np.arange(10)
    items, outputs = {"t0": rows < 6, "t1": rows >= 6, "t2": rows % 2 == 0}, {"t0": "out", "t1": "out"}
    env = random_environment(np.random.default_rng(5), 10, widths=(3, 3, 2), items=items, outputs=outputs)
    plan = [Phase("t0", 2), Phase(["t1", "t2"], 4, rehearse="t0", share=0.4, **options)]
    check(env, simnet.nonmodular(5), plan, Backprop(), count=6)


def test_each_network_meets_its_criterion_in_its_own_time():
    env = random_environment(np.random.default_rng(6), 6)
    plan = [
        Phase("t0", 60, until_sse=0.3),
        Phase("t1", 3, until_sse=0),
        Phase(None, 2, learning={"rate": 0.1, "momentum": 0.2}),
    ]
    phases = check(env, simnet.nonmodular(5), plan, Backprop(), count=20).phases.set_index("phase")
    assert phases.loc[1, "epochs"].nunique() > 2 and phases.loc[1, "reached"].all()
    assert (phases.loc[2, "epochs"] == 3).all() and not phases.loc[2, "reached"].any()
    assert phases.loc[3, "reached"].isna().all()


def surgical_plan():
    """Phases on a 5-4-5 network that gains two units, and each phase's (present, plastic) written out by hand."""
    plan = [
        Phase(None, 2),
        Phase(None, 2, freeze=Units(1, [0, 1]), lesion=Connections(2, sources=[2], targets=[0, 4])),
        Phase(None, 2, add_units=2, lesion=Units(1, 3)),
    ]
    surgery = []
    for phase in range(4):
        lower, upper = np.ones((6, 6), bool), np.ones((7, 5), bool)
        gone = [3] if phase == 3 else [4, 5]
        lower[:, gone] = upper[gone] = False
        upper[2, [0, 4]] = phase < 2
        surgery.append(([lower, upper], [lower & ((np.arange(6) > 1) | (phase != 2)), upper]))
    return plan, surgery


@pytest.mark.parametrize("sparse", [False, True])
def test_freezing_lesions_and_added_units(monkeypatch, sparse):
    force(monkeypatch, 4, sparse)
    plan, surgery = surgical_plan()
    check(random_environment(np.random.default_rng(7)), simnet.nonmodular(4), plan, Backprop(), surgery, count=6)


@pytest.mark.parametrize("rule", [Backprop((0.4, 0.1)), Backprop(0.3, 0.5, targets="exact")], ids=["margin", "exact"])
def test_the_torch_engine_follows_the_same_reference(rule):
    pytest.importorskip("torch")
    env, (plan, surgery) = random_environment(np.random.default_rng(8), real=True), surgical_plan()
    check(env, simnet.nonmodular(4), plan, rule, surgery, engine="torch", device="cpu")
    plan = [Phase("t0", 30, until_sse=0.1), Phase("t1", 2, rehearse="t0", share=0.5, learning={"rate": 0.1})]
    check(env, simnet.modular(t0=2, t1=2, shared=1), plan, rule, engine="torch", device="cpu")
    rule = replace(rule, rate=(0.1, 0.3, 0.2))
    check(curricula.dimensions(2, 2, 2), simnet.nonmodular(4, 3), [Phase(None, 2)], rule, engine="torch", device="cpu")


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_velocity_is_replaced_during_a_phase_without_momentum(engine):
    if engine == "torch":
        pytest.importorskip("torch")
    plan = [Phase(None, 2, learning={"momentum": each}) for each in (0.9, 0, 0.9)]
    check(random_environment(np.random.default_rng(1)), simnet.nonmodular(4), plan, Backprop(0.4), engine=engine)


@pytest.mark.parametrize("shuffle", [False, True])
def test_old_tasks_of_unequal_size_are_rehearsed_as_the_reference_does(shuffle):
    rows = np.arange(14)
    items = {"t0": rows < 8, "t1": (rows >= 8) & (rows < 10), "t2": rows >= 10}
    env = random_environment(np.random.default_rng(5), 14, widths=(2, 2, 2), items=items)
    plan = [Phase("t2", 3, rehearse=["t0", "t1"], share=0.25, interleave=each) for each in (False, True)]
    check(env, simnet.nonmodular(5), plan, Backprop(0.4, shuffle=shuffle), count=6)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 is slow on denormals")
def test_decaying_weights_never_become_denormal_and_the_thread_is_left_as_it_was(retina):
    env = curricula.Environment(np.zeros((8, 2)), {"t": np.eye(2)[[0, 1] * 4]})
    seen = []

    @simnet.plugins.regulariser
    class Probe:
        def rehearse(self, past):  # Python, on the thread that has just run a kernel
            seen.append(np.float32(1e-38) / np.float32(100))
            return simnet.plugins.Memory(past.answers(np.zeros((1, 25))))

    @simnet.plugins.rule
    def decay(w, ops):
        return -0.1 * w.value

    run = simnet.train(env, simnet.nonmodular(3), [Phase(None, 130)], rule=simnet.rule("decay", rate=1))
    sizes = np.abs(run.outcome.weights)
    assert sizes.max() < 1e-36 and not ((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any()
    plan = curricula.forgetting(["what", "where"], 1)
    simnet.train(retina, simnet.nonmodular(3), plan, rule=simnet.Backprop(Probe=1))
    assert seen and all(seen)
