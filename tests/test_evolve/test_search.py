import functools
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import curricula
import evolve
import simnet
from curricula import InputError, Phase
from evolve import Search, breeding
from evolve.lives import express, world_of
from evolve.operators import Operators
from evolve.settings import SELECTIONS
from tests.samples import random_environment

GENES = [
    evolve.Allocation(0.1),
    evolve.Wiring(0.02),
    evolve.Learning(),
    evolve.Schedule(0.3),
    evolve.Weights(learn=True),
]
SMALL = Search(
    GENES,
    architecture=simnet.nonmodular(4, 5),
    curriculum=[Phase(None, 6)],
    population=8,
    generations=5,
    crossover=0.5,
    trials=2,
)


@pytest.fixture(scope="module")
def env():
    return random_environment(np.random.default_rng(0), widths=(2, 3, 1))


def test_modules_evolve_under_selection_and_not_without(retina):
    last = evolve.run(retina, Search(), replications=2, seed=11).generations.query("generation == 99")
    assert (last["units_what"] >= 10).all() and (last["units_shared"] <= 5).all()
    control = evolve.run(retina, Search(selection="random", curriculum=[Phase(None, 1)]), replications=2, seed=11)
    assert (control.generations.query("generation == 99")["units_what"] < 10).all()


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_run_depends_on_its_seed_alone(env, selection):
    search, before = replace(SMALL, selection=selection), (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    alone = evolve.run(env, search, seed=4, workers=1)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        same, other = pool.map(
            lambda seed: evolve.run(env, search, replications=3, seed=seed, progress=lambda _: random.seed(0)), (4, 5)
        )
    assert same.generations.query("replication == 0").equals(alone.generations) and same.final.head(1).equals(
        alone.final
    )
    assert not other.generations.equals(same.generations)


@pytest.mark.parametrize("stop", [1, 2, 3, 4, 5])
def test_stopped_at_any_generation_and_resumed_it_equals_the_unbroken_run(env, tmp_path, stop):
    def interrupt(generation):
        if generation == stop:
            raise KeyboardInterrupt

    path, lived = tmp_path / "run.npz", []
    with pytest.raises(KeyboardInterrupt):
        evolve.run(env, SMALL, replications=2, checkpoint=path, progress=interrupt)
    resumed, whole = (
        evolve.run(env, SMALL, replications=2, checkpoint=path, progress=lived.append),
        evolve.run(env, SMALL, replications=2),
    )
    assert (
        resumed.generations.equals(whole.generations) and resumed.final.equals(whole.final) and len(lived) == 5 - stop
    )
    assert all(array.dtype != object for array in np.load(path, allow_pickle=False).values())
    with pytest.raises(InputError, match="not a checkpoint of this search"):
        evolve.run(env, SMALL, replications=2, seed=1, checkpoint=path)


@given(st.permutations([np.nan, np.nan, np.inf, *range(13)]), st.sampled_from(SELECTIONS), st.integers(0, 99))
def test_the_diverged_rank_last_and_lower_error_wins(errors, selection, seed):
    search, operators, errors = (
        Search(selection=selection, population=16, survivors=0.25),
        Operators(),
        np.array(errors),
    )
    operators.seed(seed, 0, 0)
    costs = np.where(np.isfinite(errors), 5.0, 0.0)  # the diverged are also the cheapest
    kept, parents = breeding.select(search, breeding.individuals(search, [errors[:, None]], errors, costs), operators)
    chosen = np.array([each[0][0] for each in kept + parents])
    assert len(chosen) == 16 and np.isfinite(chosen).all()
    if selection in ("truncation", "nsga2"):
        assert set(chosen) == set(range(4 if selection == "truncation" else 8))


def test_tournaments_favour_low_error():
    search, errors, operators = Search(selection="tournament", population=2000), np.linspace(0, 1, 2000), Operators()
    operators.seed(0, 0, 0)
    _, parents = breeding.select(search, breeding.individuals(search, [errors[:, None]], errors, errors), operators)
    assert np.mean([each[0][0] for each in parents]) == pytest.approx(1 / 4, abs=0.02)  # the least of three uniforms


@pytest.mark.parametrize("chance", [0, 0.03, 1])
def test_each_gene_mutates_with_the_stated_chance(chance):
    operators, genes = Operators(), np.zeros((4000, 10)).tolist()
    operators.seed(0, 0, 0)
    for row in genes:
        operators.vary(row, chance, operators.mutation.mutFlipBit)
    np.testing.assert_allclose(np.mean(genes, axis=0), chance, atol=0.012)


def test_crossover_keeps_every_gene(env):
    search = Search(evolve.Weights(0), population=6, survivors=1, crossover=1)
    genes, operators = np.arange(60.0).reshape(6, 10), Operators()
    (bred,) = breeding.breed(
        search, world_of(env, search), breeding.individuals(search, [genes], np.arange(6.0), np.zeros(6)), operators
    )
    assert np.array_equal(np.sort(bred, axis=0), genes) and not np.array_equal(bred[np.argsort(bred[:, 0])], genes)


@given(st.integers(0, 999), st.integers(1, 5))
def test_an_evolved_curriculum_keeps_the_total_of_epochs(retina, seed, phases):
    search = Search(evolve.Schedule(phases=phases), curriculum=[Phase(None, 37)])
    world = world_of(retina, search)
    bodies = express(search, world, [search.genes[0].random(world, 5, np.random.default_rng(seed))])
    assert [plan.epochs for plan in bodies.curricula] == [37] * 5


def test_genes_leave_alone_what_they_do_not_name():
    search = Search([evolve.Schedule(), evolve.Learning(rate=(0.1, 1))], curriculum=[Phase(None, 9, arity=1)])
    world, rng = world_of(curricula.cued_what_where(), search), np.random.default_rng(0)
    bodies = express(search, world, [gene.random(world, 5, rng) for gene in search.genes])
    assert {phase.arity for plan in bodies.curricula for phase in plan} == {1}
    assert {rule.momentum for rule in bodies.rules} == {0.9}


def test_survivors_live_again(env):
    rows = evolve.run(
        env, Search(evolve.Allocation(0), curriculum=[Phase(None, 3)], population=4, generations=12, elite=3)
    ).generations
    assert (np.diff(rows["best_sse"]) > 0).any()


def test_a_champion_is_an_architecture_that_train_accepts(env):
    result = evolve.run(env, replace(SMALL, genes=GENES[:4], trials=300))
    best = result.champions[0]
    run = simnet.train(env, best.architecture, best.curriculum, rule=best.rule, weights=best.weights, replications=300)
    assert run.summary()["sse"].sum() == pytest.approx(best.measures["sse"], rel=0.05)
    assert sum(np.count_nonzero(w[0]) for w, _ in run.weights) == best.measures["connections"]
    figure = result.plot()
    assert len(figure.axes) == 4 and figure._repr_png_().startswith(b"\x89PNG") and len(repr(best)) < 200
    table = result.population
    for row in table.itertuples():
        better = table.query("fitness <= @row.fitness and connections <= @row.connections").drop(row.Index)
        assert row.front == better.empty


def test_inherited_weights_improve_without_learning(env):
    result = evolve.run(env, Search(evolve.Weights(), population=20, generations=80, trials=1))
    best = result.champions[0]
    assert best.measures["epochs"] == 0 and best.measures["sse"] < 0.7 * result.generations["best_sse"][0]
    again = simnet.train(env, best.architecture, best.curriculum, weights=best.weights)
    assert again.final["sse"].sum() == pytest.approx(best.measures["sse"])


def test_a_fitness_of_the_users_own(env):
    search = Search(
        curriculum=[Phase(None, 1)], population=30, generations=40, lives=2, fitness=lambda lives: -lives["units_t2"]
    )
    assert evolve.run(env, search).final["units_t2"][0] >= 14
    with pytest.raises(InputError, match="one number for each"):
        evolve.run(env, replace(search, fitness=lambda lives: 1.0))


def test_modularity_scores():
    retina = curricula.what_where()
    nets = [simnet.nonmodular(18), simnet.modular(what=14, where=4), simnet.modular(what=6, where=3, shared=9)]
    assert [evolve.modularity(retina, net) for net in nets] == pytest.approx([0, 1, 0.44], abs=0.01)


@pytest.mark.parametrize("density", [0.9, 0.3, 0.05])
def test_random_wiring_has_no_modularity(retina, density):
    wirings = np.random.default_rng(0).random((100, 18, 18)) < density
    scores = [evolve.modularity(retina, simnet.masked([None, each])) for each in wirings]
    assert abs(np.mean(scores)) < 0.03 and np.std(scores) < 0.15


def cost(lives, w):
    return lives["sse"] + w * lives["connections"]


@pytest.mark.parametrize("make", [lambda w: functools.partial(cost, w=w), lambda w: lambda lives: cost(lives, w)])
def test_a_checkpoint_knows_its_fitness_by_what_it_computes(env, tmp_path, make):
    def search(w, generations):
        return replace(SMALL, fitness=make(w), generations=generations)

    for generations in (2, 3, 3):
        resumed = evolve.run(env, search(0, generations), checkpoint=tmp_path / "a.npz")
    assert resumed.generations.equals(evolve.run(env, search(0, 3)).generations)
    with pytest.raises(InputError, match="fitness that scores the same lives otherwise"):
        evolve.run(env, search(1, 4), checkpoint=tmp_path / "a.npz")


def test_a_champions_absent_connections_have_no_weight(env):
    best = evolve.run(env, replace(SMALL, genes=[evolve.Weights(), evolve.Wiring(density=0.3)])).champions[0]
    assert sum(np.count_nonzero(w) for w, _ in best.weights) == best.measures["connections"]


def test_a_result_can_be_pickled_and_settings_may_be_numpys(env, tmp_path):
    genes = [evolve.Schedule(phases=np.int64(2)), evolve.Wiring(density=np.float32(0.5))]
    result = evolve.run(env, replace(SMALL, genes=genes), seed=np.int64(1), checkpoint=tmp_path / "a.npz")
    assert pickle.loads(pickle.dumps(result)).final.equals(result.final)
    with pytest.raises(InputError, match="env cannot be a list"):
        evolve.run([[0, 1]])
