import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curricula
from curricula import Environment, InputError, Phase


def test_the_retina_crosses_nine_shapes_with_nine_places(retina):
    assert retina.inputs.shape == (81, 25) and len(np.unique(retina.inputs, axis=0)) == 81
    assert np.array_equal(retina.targets["what"].T @ retina.targets["where"], np.ones((9, 9)))
    (row,) = np.flatnonzero(retina.targets["what"][:, 0] * retina.targets["where"][:, 5])
    expected = np.zeros((5, 5))
    expected[1, 2:] = expected[1:4, 3] = 1  # the T, one down and two across
    assert np.array_equal(retina.inputs[row].reshape(5, 5), expected)


@given(st.integers(1, 4), st.integers(1, 4))
def test_contexts_are_exactly_the_feasible_multitasks(n, m):
    env = curricula.dimensions(n, m, 2)
    assert len(set(env.contexts)) == sum(math.comb(n, k) * math.perm(m, k) for k in range(1, n + 1))
    for context in env.contexts:
        assert all(len({task.split(">")[side] for task in context}) == len(context) for side in (0, 1))


def test_a_cued_target_routes_features_and_silences_the_rest(retina):
    env, what, where = curricula.cued_what_where(), retina.targets["what"], retina.targets["where"]
    assert np.array_equal(env.wanted(env.contexts.index(("what>right",))), np.hstack([0 * what, what]))
    assert np.array_equal(env.wanted(env.contexts.index(("what>right", "where>left"))), np.hstack([where, what]))


def test_draws_cross_two_features_and_hold_the_third():
    draws = curricula.dimensions(3, 2, 3).crossed("s3", "s1", 50, np.random.default_rng(0))
    values = draws.reshape(50, 2, 2, 3, 3).argmax(-1)
    assert (np.ptp(values[..., 2], axis=2) == 0).all() and (np.ptp(values[..., 2], axis=1) > 0).all()
    assert (np.ptp(values[..., 0], axis=1) == 0).all() and (np.ptp(values[..., 0], axis=2) > 0).all()
    assert (np.ptp(values[..., 1], axis=(1, 2)) == 0).all()


def test_labels_become_one_hot_and_the_callers_arrays_are_copied():
    x = np.eye(3, dtype=np.float32)
    env = Environment(x, {"kind": ["b", "a", "b"]})
    x[:] = 7
    assert env.targets["kind"].tolist() == [[0, 1], [1, 0], [0, 1]] and env.inputs.max() == 1


def test_the_digest_follows_the_content():
    x = np.eye(3)
    variants = [
        Environment(x, {"t": x}),
        Environment(2 * x, {"t": x}),
        Environment(x, {"t": x[::-1]}),
        Environment(x, {"u": x}),
    ]
    assert len({env.digest for env in variants}) == 4 and variants[0].digest == Environment(x, {"t": x}).digest


def test_the_digest_follows_the_division_of_outputs_into_tasks():
    x = np.eye(3)
    assert len({Environment(x, {"a": x[:, :cut], "b": x[:, cut:]}).digest for cut in (1, 2)}) == 2


def test_shorthands():
    assert list(curricula.sequential(["a", "b"], [1, 2])) == [Phase("a", 1), Phase(["a", "b"], 2)]
    assert list(curricula.sequential(["a", "b"], 1, 0.5))[1] == Phase("b", 1, rehearse="a", share=0.5)
    assert [phase.tasks for phase in curricula.blocked(["a", "b"], 1, 2)] == list(itertools.product("abab"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Environment(np.eye(3), {"t": np.eye(2)}), r"targets\['t'\] has 2 rows, but inputs has 3"),
        (lambda: Environment([[0, 1], [np.nan, 0]], {"t": [0, 1]}), "inputs has NaN at row 1, column 0"),
        (lambda: Environment(np.eye(2), {"t": [0, 1e99]}), "infinite"),
        (lambda: Environment(np.eye(2), {"t": ["a", np.nan]}), "nan at row 1"),
        (lambda: Environment(np.eye(2), {}), "at least one"),
        (lambda: Environment(np.eye(2), {"a": [0, 1], "b": [1, 0]}, outputs={"b": "a"}), "shares both"),
        (lambda: Environment(np.eye(2), {"a": [0, 1]}, test=Environment(np.eye(3), {"a": [0, 1, 1]})), "n_inputs"),
        (lambda: curricula.dimensions(7, 7, 2), "max_arity"),
        (lambda: Phase("a", -1), "epochs"),
        (lambda: Phase("c", rehearse={"a": 0.7, "b": 0.3}), "would be ignored"),
        (lambda: curricula.sequential({"a", "b"}, 1), "in the order"),
        (lambda: Environment(np.eye(5), {"y": np.array([1, 2, 3, 5, 6])}), "classes or quantities"),
        (lambda: Environment(np.ones(9000), {"y": np.arange(9000).astype(str)}), "too many labels"),
        (lambda: Phase([], 1), "must teach"),
        (lambda: Phase("a", 1, share=0.5), "rehearse"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_categorical_holds_classes_and_floats_hold_quantities():
    env = Environment(np.eye(3), {"kind": pd.Categorical([8, 2, 4]), "size": [8.0, 2.0, 4.0]})
    assert env.targets["kind"].argmax(1).tolist() == [2, 0, 1] and env.targets["size"].shape == (3, 1)


def test_a_routing_does_not_grow_on_its_way_to_a_worker():
    env = curricula.Routing(np.random.default_rng(0).random((500, 128)), ["a", "b"])
    back = pickle.loads(sent := pickle.dumps(env))
    assert len(sent) < 1.05 * env.inputs.nbytes and np.shares_memory(back.inputs, back.targets["b>left"])
    assert back.digest == env.digest and np.array_equal(back.wanted(4), env.wanted(4))
