"""Split and permuted tasks, and the remedies of continual learning against versions written with autograd."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, metrics

import curricula
import simnet
from curricula import InputError, Phase
from simnet.engines import numba as numba_engine
from simnet.learning.memory import Past, recall
from simnet.learning.syllabus import Syllabus
from tests import reference

ENGINES = [
    "numba",
    pytest.param("torch", marks=pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")),
]
STRENGTHS = {"ewc": 30, "si": 3, "lwf": 1, "replay": 12, "agem": 12, "pseudorehearsal": 9, "gating": 0.5}
NET = simnet.nonmodular(9, 7, activation="relu", output="softmax")
PLAN = [Phase(f"task{i}", trials=20) for i in (1, 2, 3)]


def table(patterns=42, classes=6):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, patterns, 5)), np.eye(classes)[np.r_[np.arange(patterns - 6) % classes, [0] * 6]]
    return curricula.Environment(x[0], {"y": y}, test=curricula.Environment(x[1], {"y": y}))


def rule(**settings):
    usual = {"rate": 0.02, "batch": 4, "drop_last": True, "loss": "cross-entropy", "restart": False, "epsilon": 1e-3}
    return simnet.Adam(**usual | settings)


def by_autograd(run, k, method, chosen):
    """Network k's weights, from the published formulas. `chosen` has what its remedy drew as each phase began."""
    import torch

    env, strength, shape = run.environment(k), STRENGTHS[method], run.networks.model.shape
    start = shape.split(run.cohort.initial_weights(run.env)[k])
    weights = [
        torch.tensor(np.r_[each[: -1 - shape.controls], each[-1:]], dtype=torch.float64, requires_grad=True)
        for each in start
    ]
    adam, penalties, trial = torch.optim.Adam(weights, 0.02, eps=1e-3), [], 0

    def logits(x, task, using=weights):
        x = torch.tensor(x, dtype=torch.float64)
        for i, w in enumerate(using):
            x = x @ w[:-1] + w[-1]
            if i < 2:
                x = x.relu() * (
                    torch.tensor(start[i][-1 - shape.controls + env.tasks.index(task)] == 0) if shape.controls else 1
                )
        return x[..., env.columns(task)]

    def inputs(task, row):
        return env.inputs[row] if env.permutations is None else env.inputs[row][env.permutations[env.tasks.index(task)]]

    def loss(trials):
        return sum(
            -logits(inputs(task, row), task).log_softmax(0)[env.targets[task][row].argmax()] for task, row in trials
        ) / len(trials)

    def distilled(x, old, before, heat):
        heads = {env.group_of[task]: task for task in old}.values()
        each = [
            -((logits(x, t, before) / heat).softmax(1) * (logits(x, t) / heat).log_softmax(1)).sum(1).mean()
            for t in heads
        ]
        return heat**2 * sum(each) / len(each)

    for number, task in enumerate(env.tasks, 1):
        rows, old = (
            run.trials.query("replication == @k and phase == @number")["item"].to_numpy(),
            env.tasks[: number - 1],
        )
        before, path = [w.detach().clone() for w in weights], [0 * w.detach() for w in weights]
        memory = (
            chosen[run.cohort.keys[k], len(old)] if old and method in ("replay", "agem", "pseudorehearsal") else [0]
        )
        for batch in rows.reshape(-1, 4):
            drawn = [
                memory[reference.below(reference.draw(run.cohort.keys[k], 5), trial + i, len(memory))] for i in range(4)
            ]
            total, trial = loss([(task, row) for row in batch]), trial + 4
            if old and method in ("replay", "lwf", "pseudorehearsal"):
                x = np.array(drawn if method == "pseudorehearsal" else [inputs(task, row) for row in batch])
                rehearsed = (
                    loss(drawn) if method == "replay" else distilled(x, old, before, 2 if method == "lwf" else 1)
                )
                total = total / number + rehearsed * (1 - 1 / number)
            for importance, anchors in penalties:
                total = total + strength * sum(
                    (f * (w - a) ** 2).sum() for f, w, a in zip(importance, weights, anchors)
                )
            gradients = torch.autograd.grad(total, weights)
            if old and method == "agem":
                other = torch.autograd.grad(loss(drawn), weights)
                dot, norm = (sum((a * b).sum() for a, b in zip(each, other)) for each in (gradients, other))
                gradients = [g - r * min(dot, 0) / (norm + 1e-7) for g, r in zip(gradients, other)]
            last = [w.detach().clone() for w in weights]
            for w, gradient in zip(weights, gradients):
                w.grad = gradient
            adam.step()
            path = [p - g * (w.detach() - was) for p, g, w, was in zip(path, gradients, weights, last)]
        now = [w.detach().clone() for w in weights]
        if method == "si":
            earlier = penalties[0][0] if penalties else [0] * 3
            penalties = [([e + p / ((w - b) ** 2 + 0.1) for e, p, w, b in zip(earlier, path, now, before)], now)]
        if method == "ewc":
            fisher, own = [0] * 3, np.flatnonzero(env.items[task])
            for each in (log for row in own for log in logits(inputs(task, row), task).log_softmax(0)):
                slopes = torch.autograd.grad(each, weights, retain_graph=True)
                fisher = [f + each.exp().item() * g**2 / len(own) / 2 for f, g in zip(fisher, slopes)]
            penalties.append((fisher, now))
    return [w.detach().numpy() for w in weights]


@pytest.fixture
def chosen(monkeypatch):
    """The examples or random inputs that remedies ask for, by network and count of old tasks."""
    found, examples, answers = {}, Past.examples, Past.answers

    def note_examples(past, rows):
        found[past.seed, len(past.tasks)] = [(task, row) for task, own in rows.items() for row in own]
        return examples(past, rows)

    def note_inputs(past, stimuli=None, **options):
        found[past.seed, len(past.tasks)] = stimuli
        return answers(past, stimuli, **options)

    monkeypatch.setattr(Past, "examples", note_examples)
    monkeypatch.setattr(Past, "answers", note_inputs)
    return found


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize("scenario", ["task", "class", "permuted"])
@pytest.mark.parametrize("method", STRENGTHS)
def test_each_method_matches_autograd(method, scenario, engine, chosen):
    pytest.importorskip("torch")
    env = (
        curricula.Permuted(table(), 3)
        if scenario == "permuted"
        else curricula.Drawn(curricula.split, labelled=table(), scenario=scenario)
    )
    run = simnet.train(
        env,
        NET,
        PLAN,
        rule=rule(**{method: STRENGTHS[method]}),
        replications=3,
        engine=engine,
        record_every=None,
        workers=1,
    )
    for k in (0, 2):
        for (weights, biases), expected in zip(run.weights, by_autograd(run, k, method, chosen)):
            np.testing.assert_allclose(np.r_[weights[k, : len(expected) - 1], biases[k, None]], expected, atol=2e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_at_zero_strength_no_method_changes_a_bit(engine):
    env = curricula.split(table())
    plain = simnet.train(env, NET, PLAN, rule=rule(), replications=2, engine=engine).outcome.weights
    for method in STRENGTHS:
        assert np.array_equal(
            simnet.train(env, NET, PLAN, rule=rule(**{method: 0}), replications=2, engine=engine).outcome.weights, plain
        )


@pytest.mark.parametrize("method", ["lwf", "replay", "agem"])
def test_a_memory_gives_the_same_bits_alone_and_in_a_crowd_that_keeps_other_time(retina, method):
    plan = [Phase("what", 200, until_sse=8), Phase("where", 3), Phase("what", 2)]
    options = {"rule": simnet.Backprop(0.4, **{method: 30 if method != "lwf" else 1}), "record_every": None}
    crowd = simnet.train(retina, simnet.nonmodular(18), plan, replications=30, **options)
    assert crowd.final["epochs"].nunique() > 3
    for k in (0, 13, 29):
        assert np.array_equal(
            simnet.train(retina, simnet.nonmodular(18), plan, first=k, **options).outcome.weights[0],
            crowd.outcome.weights[k],
        )


@pytest.mark.parametrize("method", [*STRENGTHS])
def test_the_engines_agree_with_cues_noise_short_batches_and_loss_weights(method):
    pytest.importorskip("torch")
    env = curricula.dimensions(2, 2, 3)
    plan = [
        Phase(env.tasks[:2], 2, arity=1),
        Phase(env.tasks[2], 2, loss_weights=np.linspace(0, 2, 9)),
        Phase(env.tasks[3], 1),
    ]
    settings = simnet.Backprop(
        0.3, batch=4, noise=0.1, **{method: STRENGTHS[method] / (30 if method in ("ewc", "si") else 1)}
    )
    one, other = (
        simnet.train(env, simnet.nonmodular(6), plan, rule=settings, replications=2, engine=each)
        for each in ("numba", "torch")
    )
    np.testing.assert_allclose(one.outcome.weights, other.outcome.weights, atol=1e-4)


def test_the_fisher_information_of_a_large_network_is_that_of_a_small_one(monkeypatch):
    env, runs = curricula.split(table(), scenario="domain"), []
    for size in (10**9, 1):
        monkeypatch.setattr(numba_engine, "_MATRIX_FISHER", size)
        runs.append(simnet.train(env, NET, PLAN, rule=rule(ewc=30), replications=9).outcome.weights)
    np.testing.assert_allclose(*runs, atol=1e-5)


def test_the_buffer_is_even_never_overfull_and_keeps_what_it_took(chosen):
    run = simnet.train(curricula.split(table(), scenario="class"), NET, PLAN, rule=rule(replay=18))
    first, second = (chosen[run.cohort.keys[0], count] for count in (1, 2))
    assert (
        first == second[:6]
        and np.bincount([run.env.targets[task][row].argmax() for task, row in second]).tolist() == [3] * 4
    )


def test_gating_silences_its_share_of_every_layer_for_each_task(retina):
    run = simnet.train(
        retina,
        simnet.nonmodular(20, 10),
        [Phase("what", 3), Phase("where", 3)],
        rule=simnet.Backprop(gating=0.7),
        replications=2,
    )
    on = np.array([[run.hidden(layer=1, context=[task]).max(1) > 1e-9 for task in retina.tasks]])
    assert (on.sum(-1) == 6).all() and len(np.unique(on.reshape(4, -1), axis=0)) == 4
    assert ((run.hidden(context=["what"]).max(1) > 1e-9).sum(-1) == 3).all()
    assert "conflict" in simnet.diagnose(run).absent and run.outputs(task="where").shape == (2, 81, 9)


@pytest.mark.parametrize("scenario", ["task", "domain", "class"])
@pytest.mark.parametrize("kind", [curricula.split, curricula.Permuted])
def test_accuracy_after_each_phase_is_over_all_held_out_patterns(kind, scenario):
    x, y = datasets.load_digits(return_X_y=True)
    x, y = np.tile(x / 16, (4, 1)), np.tile(y, 4)
    labelled = curricula.Environment(
        x[:1500], {"digit": y[:1500].astype(str)}, test=curricula.Environment(x, {"digit": y.astype(str)})
    )
    env, plan = kind(labelled, tasks=2, scenario=scenario), [Phase("task1", 2), Phase("task2", 2)]
    assert np.shares_memory(env.inputs, labelled.inputs)
    run = simnet.train(env, simnet.nonmodular(70, 50, activation="relu", output="softmax"), plan, rule=rule(batch=32))
    for i, task in enumerate(env.tasks):
        own = y // 5 == i if kind is curricula.split else y >= 0
        classes = y[own] % (5 if kind is curricula.split else 10) + (scenario == "class") * i * (
            5 if kind is curricula.split else 10
        )
        answers = run.at(phase=1).outputs(x[own], task)[0]
        assert run.accuracies.loc[1, task] == pytest.approx(
            metrics.accuracy_score(classes, answers.argmax(1)), abs=1e-3
        )
        assert run.accuracies.loc["chance", task] == 1 / answers.shape[1] and run.accuracies.loc[i + 1, task] > 0.5
    found, means = simnet.diagnose(run, ["average_accuracy", "test_accuracy_forgetting"]).networks, run.accuracies
    assert found["average_accuracy"][0] == pytest.approx(means.loc[2, "average"])
    assert found["test_accuracy_forgetting"][0] == pytest.approx(means.loc[1, "task1"] - means.loc[2, "task1"])


def test_in_pytorch_networks_with_their_own_pairs_of_classes_make_one_stack(monkeypatch):
    training, sizes = pytest.importorskip("torch") and importlib.import_module("simnet.engines.torch.training"), []
    monkeypatch.setattr(
        training._Training, "run", lambda self, run=training._Training.run: sizes.append(len(self.cohort)) or run(self)
    )
    env = curricula.Drawn(curricula.split, labelled=table())
    one, other = (
        simnet.train(
            env,
            NET,
            [Phase(f"task{i}", trials=48) for i in (1, 2)],
            rule=rule(),
            replications=6,
            record_every=None,
            engine=each,
        )
        for each in ("torch", "numba")
    )
    assert sizes == [6] and one.phases.query("phase == 1")["epochs"].nunique() > 1
    pd.testing.assert_frame_equal(one.history, other.history, check_dtype=False, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: curricula.split(table(), tasks=4), "6 classes do not make 4"),
        (lambda: curricula.split(curricula.what_where()), "one task"),
        (lambda: curricula.Permuted(table(), scenario="clas"), "did you mean 'class'"),
        (lambda: simnet.train(curricula.split(table()), NET, PLAN, rule=rule(lwf=1, replay=5)), "cannot be joined"),
        (lambda: simnet.train(table(), NET, [Phase(learning={"gating": 0.5})]), "whole run"),
        (lambda: simnet.train(table(), NET, [Phase()], rule=rule(gating=1)), "below 1"),
        (
            lambda: simnet.train(table(), simnet.nonmodular(4, activation="tanh"), [Phase()], rule=rule(gating=0.5)),
            "silences",
        ),
    ],
)
def test_what_cannot_be_done_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


def named_table():
    """Its first two inputs are always 0."""
    x = pd.DataFrame(np.random.default_rng(1).random((24, 5)) * [0, 0, 1, 1, 1]).add_prefix("in")
    return x, curricula.Environment(x, {"y": list("abcd") * 6}, attributes={"often": np.arange(24) % 3}, measured=20)


@pytest.mark.parametrize("series", [curricula.split, lambda table: curricula.Permuted(table, 2)])
def test_a_series_of_tasks_keeps_what_its_table_knows(series):
    x, labelled = named_table()
    run = simnet.train(series(labelled), NET, [Phase("task1", 2, frequencies="often")], rule=rule())
    assert np.array_equal(run.outputs(x, "task1"), run.outputs(x.iloc[:, ::-1], "task1"))
    assert run.env.labels["task1"][:2] == ("a", "b") and run.env.measured == 20


def test_a_linear_layer_has_the_geometry_of_the_permuted_inputs():
    env, wide = curricula.Permuted(named_table()[1], 2), simnet.nonmodular(2000, activation="linear")
    run = simnet.train(env, wide, [Phase("task1", 0)], rule=rule(scale=False, loss="squared"))
    assert simnet.diagnose(run, ["rsa"]).networks["rsa_inputs"][0] > 0.99


def memory_of(env, first, **remedy):
    run = simnet.train(env, NET, [first, Phase("task2", 1)], rule=rule(scale=False, **remedy))
    syllabus = Syllabus(run.env)
    return recall(run.networks, syllabus, run.cohort.stages(syllabus)[2], np.uint64(1), 0).memory.patterns.stimuli


@pytest.mark.parametrize("first", [{"order": [0, 1, 4]}, {"frequencies": [1, 1, 0, 0, 1] + [0] * 19}])
def test_a_buffer_holds_only_what_was_taught(first):
    env = curricula.split(named_table()[1])
    held = memory_of(env, Phase("task1", 1, **first), replay=24)
    assert sorted(held.tolist()) == sorted(env.inputs[[0, 1, 4]].tolist())


def test_pseudorehearsal_varies_the_inputs_that_the_old_task_showed():
    env = curricula.Permuted(named_table()[1], 2)
    made = memory_of(env, Phase("task1", 1), pseudorehearsal=20)
    assert made.any(0).tolist() == env.shown(0, env.inputs).any(0).tolist() != env.inputs.any(0).tolist()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("method", ["replay", "agem"])
def test_a_buffer_may_have_no_place_for_an_old_task(engine, method):
    env, backwards = curricula.split(table()), PLAN[::-1]
    runs = [simnet.train(env, NET, backwards, rule=rule(**{method: size}), engine=engine) for size in (0, 1)]
    np.testing.assert_allclose(*(each.outcome.weights for each in runs), atol=1e-6)


def test_a_drawn_network_goes_on_in_its_own_draw():
    run = simnet.train(curricula.Drawn(curricula.split, labelled=named_table()[1]), NET, PLAN[:1], replications=4)
    for k in range(4):
        again = simnet.train(run.environment(k), NET, [Phase("task1", 0)], weights=run.networks[k])
        assert again.final["sse"].tolist() == pytest.approx(run.final.query("replication == @k")["sse"], rel=1e-4)


def test_a_remedy_that_could_do_nothing_is_refused():
    env = curricula.split(table())
    with pytest.raises(InputError, match="si cannot protect"):
        simnet.train(env, NET, PLAN[1:2], rule=rule(si=1), weights=simnet.train(env, NET, PLAN[:1], rule=rule()))
    with pytest.raises(InputError, match="replay has nothing to rehearse"):
        simnet.train(env, NET, [PLAN[0], Phase(None, 1, learning={"replay": 6})], rule=rule())
