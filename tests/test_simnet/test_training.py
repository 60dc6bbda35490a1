import _thread
import multiprocessing
import random
import threading

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score

import curricula
import simnet
from curricula import InputError, Phase
from simnet import Backprop, engines
from simnet.learning.cohort import Cohort
from simnet.runtime import streams
from tests.samples import random_environment

NET = simnet.nonmodular(18)


@pytest.mark.parametrize("rule", [Backprop(), Backprop(noise=0.2, ewc=0.5)], ids=["sparse", "dense"])
def test_a_replication_depends_on_the_seed_and_its_number_alone(retina, rule):
    def run(**options):
        plan = [Phase("where", 12, until_sse=3), Phase(None, 8, learning={"rate": 0.3})]
        return simnet.train(retina, NET, plan, rule=rule, seed=9, **options)

    crowd = run(replications=1000, workers=2)
    assert np.array_equal(crowd.outcome.weights, run(replications=1000, workers=1, record_every=None).outcome.weights)
    for k in (0, 5, 999):
        alone = run(first=k, record_every=7)
        assert np.array_equal(alone.outcome.weights[0], crowd.outcome.weights[k])
        assert alone.final.equals(crowd.final.query("replication == @k").reset_index(drop=True))


def test_neighbours_in_a_vector_may_differ_in_everything(retina):
    rules = [
        Backprop(0.4),
        Backprop(0.1, 0.5, clip=0.05),
        Backprop(0.1, noise=0.1, loss="cross-entropy"),
        Backprop(1e38),
    ]
    cohorts = [
        Cohort(
            simnet.modular(what=9 + i, where=4, shared=5 - i) if i else NET,
            curricula.sequential(["what", "where"], i + 2, 0.5),
            rule,
            streams.keys(i, range(3)),
        )
        for i, rule in enumerate(rules)
    ]
    together = engines.train(retina, [*cohorts, cohorts[0]], workers=1).weights
    alone = np.vstack([engines.train(retina, [each]).weights for each in [*cohorts, cohorts[0]]])
    assert np.array_equal(together, alone, equal_nan=True) and np.isfinite(together[-3:]).all()


def _train_once(_):
    return simnet.train(curricula.what_where(), NET, [Phase(None, 3)], replications=9, workers=2).final["sse"].sum()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forking_after_a_run():
    expected = _train_once(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(_train_once, range(2)).get(120) == [expected] * 2


def test_global_generators_are_left_alone(retina):
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    simnet.diagnose(simnet.train(retina, NET, [Phase(None, 2)]))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002


def test_conditions_of_one_shape_share_uniform_initial_weights(retina):
    full, split = (
        simnet.train(retina, a, [Phase(None, 0)], replications=20) for a in (NET, simnet.modular(what=14, where=4))
    )
    assert np.array_equal(full.weights[0][0], split.weights[0][0])
    assert not split.weights[1][0][:, :14, 9:].any() and not split.weights[1][0][:, 14:, :9].any()
    assert stats.kstest(full.outcome.weights.ravel(), "uniform", (-0.3, 0.6)).pvalue > 0.001


def test_all_orders_are_equally_likely():
    entries, order, seen = np.array([[i, -1, -1] for i in range(4)], np.int32), np.zeros(4, np.int32), []
    for epoch in range(4800):
        streams.fill_epoch(np.uint64(7), epoch, 0, entries, np.zeros((0, 2), np.int64), True, order)
        seen.append(order.copy())
    counts = np.unique(seen, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_table_one_keeps_its_order_on_any_seed(retina, seed):
    def sse(architecture, plan):
        return (
            simnet.train(retina, architecture, plan, replications=300, seed=seed, record_every=None)
            .summary()["sse"]
            .sum()
        )

    together, tasks = curricula.simultaneous(), ["what", "where"]
    what_first, modular = (
        sse(NET, curricula.sequential(tasks, [100, 200])),
        sse(simnet.modular(what=14, where=4), together),
    )
    plain, forgetful = sse(NET, together), sse(NET, curricula.forgetting(tasks, [100, 200]))
    assert what_first < modular < plain < forgetful
    assert what_first == pytest.approx(0.08, abs=0.06) and modular == pytest.approx(0.20, abs=0.12)
    assert plain == pytest.approx(0.86, abs=0.17) and forgetful == pytest.approx(22.1, abs=1.2)


@pytest.mark.parametrize("rate", [1e12, 1e39])
def test_a_diverged_network_is_reported_and_not_averaged(retina, rate):
    run = simnet.train(
        retina, NET, [Phase(None, 2), Phase(None, 2, learning={"rate": rate}), Phase(None, 2)], replications=3
    )
    assert (run.final["status"] == "diverged").all() and run.final["sse"].isna().all() and len(run.final) == 6
    assert run.history.query("phase == 1")["sse"].notna().all() and "3 diverged" in repr(run)
    assert np.isnan(run.outputs()).all()
    assert simnet.diagnose(run).networks[["conflict", "sd", "ct2", "specialisation"]].isna().all().all()


def test_history_has_epoch_zero_the_multiples_and_the_ends_of_phases(retina):
    for every, epochs in ((4, [0, 4, 5, 8, 12]), (None, [0, 5, 12])):
        run = simnet.train(retina, NET, curricula.sequential(["what", "where"], [5, 7]), record_every=every)
        assert run.history.query("task == 'what'")["epoch"].tolist() == epochs


def test_saved_networks_answer_as_they_did(retina, tmp_path):
    run = simnet.train(retina, simnet.nonmodular(7, 6), [Phase(None, 20)], rule=Backprop(clip=0.05), replications=2)
    run.save(tmp_path / "nets.npz")
    loaded = simnet.load(tmp_path / "nets.npz")
    assert np.array_equal(loaded.outputs(retina.inputs), run.outputs()) and loaded.hidden(retina.inputs, 1).shape == (
        2,
        81,
        7,
    )
    np.testing.assert_allclose(loaded.measure(retina, "margin"), run.outcome.values[run.outcome.last], rtol=1e-4)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "nets.npz").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"cut\.npz"):
        simnet.load(tmp_path / "cut.npz")


def test_held_out_patterns_are_measured_and_never_learned():
    rng = np.random.default_rng(0)
    test = random_environment(rng, 5, 30, on=0.3)
    env = random_environment(rng, 9, 30, on=0.1)
    both = simnet.train(curricula.Environment(env.inputs, env.targets, test=test), NET, [Phase(None, 9)])
    assert np.array_equal(both.outcome.weights, simnet.train(env, NET, [Phase(None, 9)]).outcome.weights)
    np.testing.assert_allclose(both.final["test_sse"], both.networks.measure(test, "margin")[0, :, 0], rtol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0.02, 0.97), (-40, 300)])
def test_real_valued_targets_are_learned_in_their_own_units(low, high):
    x = np.linspace(-1, 1, 21)
    wanted = low + (high - low) * x**2
    run = simnet.train(
        curricula.Environment(x, {"y": wanted}), simnet.nonmodular(8), [Phase(None, 3000)], record_every=None
    )
    assert r2_score(wanted, run.outputs(task="y")[0, :, 0]) > 0.97


def test_an_interrupt_ends_an_endless_phase(retina):
    simnet.train(retina, NET, [Phase(None, 1)])
    before = set(threading.enumerate())
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        simnet.train(retina, NET, [Phase(None, 10**6)], replications=80, record_every=None)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda e: simnet.train(e, NET, [Phase("wat", 1)]), "'wat': did you mean 'what'"),
        (lambda e: simnet.train(e, simnet.modular(what=3, were=2), [Phase()]), "'were': did you mean 'where'"),
        (lambda e: simnet.train(e, simnet.modular(what=3), [Phase()]), "no hidden unit feeds 'where'"),
        (lambda e: simnet.nonmodular(-3), "hidden size .* -3"),
        (lambda e: simnet.modular(what=-1), "'what' .* -1"),
        (lambda e: simnet.train(e, NET, [Phase()], replications=-1), "replications"),
        (lambda e: simnet.train(e, NET, [Phase()], replications=10**9), "GB of memory"),
        (lambda e: simnet.train(e, simnet.nonmodular(10**7), [Phase()]), "limit"),
        (lambda e: simnet.train(e, simnet.masked([np.ones((3, 2)), None]), [Phase()]), r"masks\[0\]"),
        (lambda e: simnet.train(e, NET, [Phase(learning={"rte": 1})]), "'rate'"),
        (lambda e: simnet.train(e, NET, [Phase(lesion=curricula.Units(1, 18))]), "at most 17"),
        (lambda e: simnet.train(e, NET, [Phase(arity=1)]), "cued"),
        (lambda e: simnet.train(e, NET, [Phase()], device="cuda"), "CPU"),
        (lambda e: simnet.train(e, NET, [Phase()], record_every=0.5), "whole epochs"),
        (
            lambda e: simnet.train(e, NET, [Phase()], weights=[(np.ones((1, 2, 2)), np.ones((1, 2)))] * 2),
            r"weights\[0\]",
        ),
        (lambda e: Backprop(momentum=1), "momentum"),
        (lambda e: Backprop(rate=float("nan")), "rate"),
    ],
)
def test_bad_input_gets_one_line_that_names_it(retina, call, words):
    with pytest.raises(InputError, match=words) as caught:
        call(retina)
    assert "\n" not in str(caught.value)


def test_a_removed_unit_is_silent(retina):
    plan = [Phase(None, 3), Phase(None, 1, lesion=curricula.Units(1, [2]))]
    hidden = simnet.train(retina, simnet.nonmodular(4, 3), plan, replications=2).hidden(layer=1)
    assert (hidden > 0).all((0, 1)).tolist() == [True, True, False, True] and not hidden[..., 2].any()


def test_saved_networks_can_be_diagnosed(retina, tmp_path):
    run = simnet.train(retina, simnet.nonmodular(6), [Phase(None, 5)], replications=3)
    run.save(tmp_path / "a.npz")
    with pytest.raises(simnet.InputError, match="rate of 0"):
        simnet.diagnose(saved := simnet.load(tmp_path / "a.npz"))
    still = simnet.train(retina, simnet.nonmodular(6), [Phase(None, 1)], rule=simnet.Backprop(rate=0), weights=saved)
    ours, theirs = (simnet.diagnose(each).networks[["sse", "conflict", "ct2"]] for each in (still, run))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
