"""Trial schedules: what is presented, and that the networks learn from just that."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import curricula
import simnet
from curricula import InputError, Phase
from tests import reference, twin

NET = simnet.nonmodular(18)
ENGINES = [
    "numba",
    pytest.param("torch", marks=pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")),
]


def replay(run, k):
    """The twin's weights and responses, on the trials that the run says that it showed."""
    env, net, model = run.environment(k), twin.net_of(run), run.networks.model
    weights = model.shape.split(run.cohort.initial_weights(run.env)[k].astype(float))
    velocity, responses, last = [0 * each for each in weights], [], None
    for number, phase in enumerate(run.curriculum, 1):
        rule, log = run.rule.during(phase), run.trials.query("replication == @k and phase == @number")
        epoch = run.stages[number].lengths[1] if rule.batch > 1 else 1
        for _, batch in log.groupby([np.arange(len(log)) // epoch, np.arange(len(log)) % epoch // rule.batch]):
            told = [0 * each for each in weights]
            for tasks, item in zip(batch["task"].str.split("+"), batch["item"]):
                shown = np.r_[env.stimuli[item], reference.control_of(env, tasks)]
                cues = [*phase.cues, *range(env.n_inputs, len(shown))]
                shown[cues] += 0 if last is None else phase.sluggish * (last[cues] - shown[cues])
                done, last = reference.forward(net, weights, *np.split(shown, [env.n_inputs])), shown
                target, taught = reference.target_of(env, tasks, item, tasks)
                errors = reference.error(net, done.activities[-1], target, env.binary, rule.targets) * taught
                delta = reference.output_delta(net, done, errors, rule.loss)
                stakes = env.attributes["stakes"][item] if phase.loss_weights else 1
                told = [a + stakes * b / len(batch) for a, b in zip(told, reference.messages(weights, done, delta))]
                responses.append(done.activities[-1])
            velocity = [rule.momentum * v + rule.rate * each for v, each in zip(velocity, told)]
            weights = [w + v for w, v in zip(weights, velocity)]
            x, w = done.inputs[0][:-1], weights[0][:-1]
            w += dict(rule.others).get("hebbian", 0) * (x @ w) * (x[:, None] - (x @ w) * w)
    return np.concatenate([each.ravel() for each in weights]), np.array(responses)


def lists(rng):
    """Two tasks with some items each, whose last two inputs cue them, with an order and stakes of their own."""
    own = np.arange(14) < 8
    inputs = np.column_stack([rng.random((14, 9)) * (rng.random((14, 9)) < 0.3), own, ~own])
    return curricula.Environment(
        inputs,
        {"a": np.eye(3)[rng.permutation(14) % 3], "b": np.c_[rng.permutation(14) % 2, np.ones(14)]},
        items={"a": own, "b": np.arange(14) > 4},
        attributes={"stakes": 2 * rng.random(14), "often": rng.integers(1, 4, 14)},
        orders={"log": [("a", 1), *rng.integers(14, size=9), ("b", 13)]},
    )


def cued():
    grid = curricula.dimensions(2, 2, 3)
    known = {"stakes": np.linspace(0, 2, 9), "often": np.arange(9)}
    return curricula.CuedEnvironment(
        grid.inputs, grid.features, attributes=known, orders={"log": [("s1>left", 3), ("s1>right+s2>left", 0)]}
    )


def plan(env, cues):
    one, other, *_ = env.tasks
    return [
        Phase({one: 3, other: 1}, trials=45, switch=0.2, loss_weights="stakes"),
        Phase(trials=300, sluggish=0.6, cues=cues, frequencies="often"),
        Phase(order="log", epochs=2, sluggish=0.3, cues=cues),
        Phase(other, 1),
    ]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["fixed", "drawn", "cued"])
@pytest.mark.parametrize("settings", [{}, {"batch": 4}, {"hebbian": 0.01}])
def test_networks_learn_from_the_trials_that_are_logged(engine, kind, settings):
    env = {"fixed": lists(np.random.default_rng(1)), "drawn": curricula.Drawn(lists), "cued": cued()}[kind]
    phases = plan(getattr(env, "environment", env), () if kind == "cued" else (9, 10))
    rule = simnet.Backprop(0.1, 0.5, **settings)
    run = simnet.train(env, simnet.nonmodular(5), phases, rule=rule, replications=5, engine=engine, record_trials=50)
    assert run.phases.query("replication == 0")["presentations"].tolist()[:2] == [45, 300]
    for k in (0, 4):
        weights, responses = replay(run, k)
        np.testing.assert_allclose(run.outcome.weights[k], weights, atol=2e-4)
        np.testing.assert_allclose(run.responses[k], responses, atol=2e-4)
        expected = reference.measures(
            run.environment(k), twin.net_of(run), run.networks.model.shape.split(weights), "margin"
        )
        np.testing.assert_allclose(run.outcome.values[run.outcome.last[k]], expected, atol=2e-3)


@pytest.mark.parametrize("batch", [1, 4])
def test_the_engines_show_the_same_trials_and_record_at_the_same_times(batch):
    pytest.importorskip("torch")
    env, rule = lists(np.random.default_rng(1)), simnet.Backprop(0.1, 0.5, batch=batch)
    phases = [*plan(env, (9, 10)), Phase(epochs=6, adaptive=True)]
    one, other = (
        simnet.train(
            env,
            simnet.nonmodular(5),
            phases,
            rule=rule,
            replications=3,
            engine=engine,
            record_trials=25,
            record_every=3,
        )
        for engine in ("numba", "torch")
    )
    pd.testing.assert_frame_equal(one.trials, other.trials, check_dtype=False)
    pd.testing.assert_frame_equal(one.history, other.history, check_dtype=False, atol=1e-3)


@pytest.mark.parametrize(("share", "switch"), [(0.7, None), (0.5, 0.02), (0.5, 1), (0.7, 0.1), (0.7, 0.6)])
def test_mixtures_and_switches_are_as_asked(retina, share, switch):
    phase = Phase({"what": share, "where": 1 - share}, epochs=20, switch=switch)
    trials = simnet.train(retina, NET, [phase], replications=200, record_every=None).trials
    what = (trials["task"] == "what").to_numpy().reshape(200, 20 * 162)
    switches = (what[:, 1:] != what[:, :-1]).mean(1)
    for found, asked in ((what.mean(1), share), (switches, 2 * share * (1 - share) if switch is None else switch)):
        assert abs(found.mean() - asked) <= 4 * stats.sem(found) + 1e-9
    assert stats.chisquare(trials.query("task == 'where'")["item"].value_counts()).pvalue > 0.001


def test_each_epoch_shows_a_pattern_as_near_its_expected_count_as_can_be(retina):
    often = np.r_[0, np.random.default_rng(0).zipf(2, 80)]
    trials = simnet.train(retina, NET, [Phase(epochs=1, frequencies=often)], replications=2000).trials
    counts, expected = pd.crosstab(trials["replication"], trials["item"]), 80 * often[1:] / often.sum()
    assert 0 not in counts and (abs(counts - expected) < 1).all(axis=None)
    np.testing.assert_allclose(counts.mean(), expected, atol=0.04)
    assert abs(stats.spearmanr(trials["trial"], trials["item"]).statistic) < 0.01


@pytest.mark.parametrize(("measure", "worst"), [("sse", "idxmax"), ("accuracy", "idxmin")])
def test_adaptive_teaching_gives_each_epoch_to_the_worst_task(retina, measure, worst):
    run = simnet.train(retina, NET, [Phase(epochs=30, adaptive=measure)], replications=9)
    before = run.history.pivot(index=["replication", "epoch"], columns="task", values=measure).drop(30, level="epoch")
    taught = run.trials["task"].to_numpy().reshape(-1, 81)
    assert (taught == getattr(before, worst)(axis=1).to_numpy()[:, None]).all() and len(set(taught[:, 0])) == 2


def test_a_replication_has_the_same_bits_alone_in_a_crowd_and_however_it_is_recorded():
    env = curricula.Drawn(lists)
    phases = [*plan(env.environment, (9, 10)), Phase(epochs=40, adaptive=True, until_sse=3)]
    crowd = simnet.train(env, simnet.nonmodular(5), phases, replications=150, record_trials=7)
    for k in (0, 77, 149):
        alone = simnet.train(env, simnet.nonmodular(5), phases, first=k, record_every=None)
        assert np.array_equal(alone.outcome.weights[0], crowd.outcome.weights[k])
        assert np.array_equal(alone.final["sse"], crowd.final.query("replication == @k")["sse"])


def test_records_by_trials_are_those_of_a_run_that_stops_there(retina):
    run = simnet.train(retina, NET, [Phase(trials=200)], replications=3, record_trials=30, record_every=None)
    assert run.history["presentations"].unique().tolist() == [0, 30, 60, 90, 120, 150, 180, 200]
    stopped = simnet.train(retina, NET, [Phase(trials=120)], replications=3)
    assert np.array_equal(run.history.query("presentations == 120")["sse"], stopped.final["sse"])
    assert run.history.query("presentations == 120")["epoch"].iloc[0] == pytest.approx(120 / 81)


def test_drawn_environments_are_paired_and_each_network_is_judged_in_its_own():
    near, far = (
        simnet.train(
            curricula.Drawn(curricula.teacher_pair, similarity=each),
            simnet.nonmodular(4, output="linear"),
            [Phase("a", 3)],
            replications=4,
            seed=2,
        )
        for each in (0.9, 0)
    )
    assert np.array_equal(near.environment(1).inputs, far.environment(1).inputs)
    assert not np.array_equal(near.environment(1).inputs, near.environment(2).inputs)
    errors = near.items.assign(sse=lambda t: (t["output"] - t["target"]) ** 2 / 2)
    assert np.allclose(
        errors.query("held_out").groupby(["replication", "task"])["sse"].sum(), near.final["test_sse"], rtol=1e-4
    )
    assert np.allclose(
        near.outputs(task="a")[2, :100, 0],
        near.items.query("replication == 2 and task == 'a' and not held_out")["output"],
    )
    assert np.allclose(
        simnet.diagnose(near, ["dimensionality"]).networks["dimensionality"],
        simnet.diagnostics.dimensionality(near.hidden()),
    )


@pytest.mark.parametrize("similarity", [-0.5, 0, 0.8])
def test_teachers_are_as_similar_as_asked(similarity):
    env = curricula.teacher_pair(np.random.default_rng(0), similarity, hidden=1)
    a, b = (np.linalg.lstsq(env.inputs, np.arctanh(env.targets[task][:, 0]))[0] for task in "ab")
    assert a @ b == pytest.approx(similarity, abs=1e-3) and a @ a == pytest.approx(1, abs=1e-3)


def test_a_log_of_trials_is_read_by_row_or_by_name(tmp_path):
    (tmp_path / "log.csv").write_text("My study\nWho;Task;Item;Word\n1;a;2;dog\n2;b;1;cat\n\n1;b;3;elk\n")
    table = pd.DataFrame({"name": ["cat", "dog", "elk"], "x": [0.1, 0.5, 0.9], "a": [0, 1, 1], "b": [1, 0, 1]})
    env = curricula.read_patterns(table, inputs="x", tasks={"a": "a", "b": "b"}, attributes="name")
    for options in ({"first": 1}, {"item": "word"}):
        order = curricula.read_order(tmp_path / "log.csv", rows={"who": 1}, **options)
        trials = simnet.train(env, NET, [Phase(order=order, epochs=1)]).trials
        assert list(zip(trials["task"], trials["item"])) == [("a", 1), ("b", 2)]
    with pytest.raises(InputError, match="counted from 0"):
        simnet.train(env, NET, [Phase(order=curricula.read_order(tmp_path / "log.csv"))])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tasks": {"what": 9, "where": 1}, "switch": 0.5}, "at most 0.2"),
        ({"tasks": "what", "switch": 0.5}, "two tasks"),
        ({"tasks": {"what": -1}}, "share of 'what'"),
        ({"order": [1], "switch": 0.5}, "order and switch"),
        ({"order": [("wat", 1)]}, "did you mean 'what'"),
        ({"tasks": "where", "order": [("what", 1)]}, "leaves out"),
        ({"frequencies": [1, 2]}, "81 numbers"),
        ({"frequencies": [0] * 81}, "are 0"),
        ({"loss_weights": "stakes"}, "unknown attribute"),
        ({"sluggish": 0.5}, "cues"),
    ],
)
def test_a_schedule_that_cannot_be_kept_is_named(retina, fields, words):
    with pytest.raises(InputError, match=words):
        simnet.train(retina, NET, [Phase(**fields)])


def test_draws_that_differ_in_size_or_ignore_rng_are_refused():
    def sized(rng):
        return curricula.Environment(np.eye(size := rng.integers(2, 9)), {"a": np.eye(size)})

    def loose(rng):
        return curricula.Environment(np.random.default_rng().random((3, 2)), {"a": np.eye(3)})

    for function, words in ((sized, "same count of patterns"), (loose, "from rng")):
        with pytest.raises(InputError, match=words):
            simnet.train(function, NET, [Phase(epochs=1)], replications=9)
