"""Costs, goals, genes for connections and for the loss, and Newman's Q."""

import itertools
from array import array
from dataclasses import replace

import numpy as np
import pytest

import curricula
import evolve
import simnet
import studies
from curricula import InputError, Phase
from evolve import Goal, Search
from evolve.lives import express, world_of
from evolve.operators import Operators
from tests import processes
from tests.samples import random_environment

SMALL = Search(architecture=simnet.nonmodular(4), curriculum=[Phase(None, 4)], population=8, generations=7, trials=2)


def environment(seed):
    return random_environment(np.random.default_rng(seed))


def brood(env, search, count=30):
    world, rng = world_of(env, search), np.random.default_rng(0)
    return world, express(search, world, [gene.random(world, count, rng).astype(float) for gene in search.genes])


def test_a_cost_is_the_fitness_written_out_and_the_plot_shows_it():
    by_name = evolve.run(environment(0), replace(SMALL, cost=0.5))
    written = evolve.run(
        environment(0), replace(SMALL, fitness=lambda lives: lives["sse"] + 0.5 * lives["connections"])
    )
    assert by_name.generations.equals(written.generations)
    axes = by_name.plot().axes[0]
    assert axes.get_ylabel() == "SSE + 0.5 × connections"
    np.testing.assert_allclose(axes.lines[0].get_ydata(), by_name.generations["best_fitness"])


@pytest.mark.parametrize("density", [0.1, 0.9])
def test_balanced_mutation_keeps_the_density(density):
    operators, start = Operators(), np.arange(200) < 200 * density
    operators.seed(0, 0, 0)
    genomes = [array("d", start) for _ in range(2000)]
    for each in genomes:
        operators.flip_evenly(each, 0.01)
    assert np.sum(genomes, axis=1).mean() == pytest.approx(start.sum(), abs=0.1)
    assert (np.array(genomes) != start).sum(1).mean() == pytest.approx(2, abs=0.15)


def test_the_search_over_connections_beats_its_start_and_random_selection(retina):
    search = Search(evolve.Wiring(0.01, 0.7), curriculum=[Phase(None, 50)], population=50, generations=60)
    chosen, drifting = (
        evolve.run(retina, replace(search, selection=each), replications=2).generations.groupby("generation")[
            "mean_sse"
        ]
        for each in ("truncation", "random")
    )
    assert chosen.max()[59] < 0.75 * min(chosen.min()[0], drifting.min()[59])


def test_bundles_are_whole_and_other_layers_are_left_alone(retina):
    world, born = brood(retina, Search(evolve.Wiring(density=0.5, layers=[2], bundles=True)))
    first, second = world.shape.connections(born.wiring)
    bundles = second.reshape(30, 18, 2, 9).sum(3)
    assert first.all() and set(bundles.ravel()) == {0, 9} and len(np.unique(bundles.reshape(30, -1).T, axis=0)) == 36
    with pytest.raises(InputError, match="a layer in layers"):
        evolve.run(retina, Search(evolve.Wiring(layers=[3])))


def test_each_loss_gets_its_own_rate_unless_one_is_given_or_evolves(retina):
    def pairs(*genes, **settings):
        return {(str(rule.loss), rule.rate) for rule in brood(retina, Search(genes, **settings))[1].rules}

    assert pairs(evolve.Loss()) == {("squared", 0.4), ("cross-entropy", 0.1)}
    assert pairs(evolve.Loss(), rule=simnet.Backprop(0.3)) == {("squared", 0.3), ("cross-entropy", 0.3)}
    for genes in itertools.permutations([evolve.Loss(), evolve.Learning(rate=(0.7, 0.7))]):
        assert pairs(*genes) == {("squared", 0.7), ("cross-entropy", 0.7)}


def test_each_generation_lives_under_its_goal_and_champions_under_the_stated_one():
    goals = {"a": Goal(2), "b": Goal(3, env=environment(1), cost=0.1, curriculum=[Phase(None, 2)])}
    search = replace(SMALL, genes=[evolve.Allocation(0)], survivors=1, goals=goals, judged_on="b")
    result = evolve.run(environment(0), search)
    rows = result.generations
    assert "".join(rows["goal"]) == "aabbbaa"
    added = 0.1 * rows["connections"] * (rows["goal"] == "b")
    np.testing.assert_allclose(rows["mean_fitness"], rows["mean_sse"] + added)
    (best,) = evolve.run(environment(0), replace(search, trials=200)).champions
    again = simnet.train(environment(1), best.architecture, [Phase(None, 2)], rule=best.rule, replications=200)
    assert again.summary()["sse"].sum() == pytest.approx(best.measures["sse"], rel=0.02)
    assert best.measures["epochs"] == 2 and result.final["judged_on"][0] == "b"


@pytest.mark.parametrize("stop", [1, 2, 4, 5])
def test_goals_resume_in_the_right_place(tmp_path, stop):
    goals = {"a": Goal(2, fitness=lambda lives: lives["sse_t0"]), "b": Goal(3, env=environment(1))}
    search, path = replace(SMALL, goals=goals), tmp_path / "search.npz"
    evolve.run(environment(0), replace(search, generations=stop), checkpoint=path)
    resumed, whole = evolve.run(environment(0), search, checkpoint=path), evolve.run(environment(0), search)
    assert resumed.generations.equals(whole.generations) and resumed.final.equals(whole.final)
    for other in ({"b": Goal(3, env=environment(2))}, {"a": Goal(2, fitness=lambda lives: lives["sse_t1"])}):
        with pytest.raises(InputError, match="give another path"):
            evolve.run(environment(0), replace(search, goals=goals | other), checkpoint=path)


def test_a_study_files_goals_equal_pythons_and_keep_their_files(tmp_path):
    for name, rows in {"and": "0001", "or": "0111"}.items():
        lines = [f"{i // 2},{i % 2},{row}" for i, row in enumerate(rows)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["a,b,y", *lines]))
    goals = {"and": {"generations": 3}, "or": {"generations": 2, "environment": {"file": "or.csv"}}}
    study = {
        "replications": 2,
        "environment": {"file": "and.csv", "inputs": ["a", "b"], "tasks": {"y": "y"}},
        "architecture": {"hidden": 3},
        "curriculum": [{"epochs": 5}],
        "evolution": {"population": 8, "generations": 22, "genes": {"wiring": {"layers": [1, 2]}}, "goals": goals},
    }
    path = processes.write(tmp_path, study)
    (condition,) = studies.read(path).conditions
    expected = evolve.run(condition.env, condition.job.search, replications=2).generations
    studies.run(path, tmp_path / "first")
    (tmp_path / "or.csv").unlink()
    found = studies.run(tmp_path / "first", tmp_path / "second", report=False).table("generations")
    assert found["goal"].tolist() == expected["goal"].tolist() and np.allclose(found["mean_sse"], expected["mean_sse"])


def test_mistaken_goals_are_named(retina):
    with pytest.raises(InputError, match="goal b: its environment must have"):
        evolve.run(retina, replace(SMALL, goals={"a": Goal(), "b": Goal(env=environment(0))}))
    with pytest.raises(InputError, match="goals must map names"):
        Search(goals=[Goal()])
    with pytest.raises(InputError, match="goal in judged_on"):
        Search(goals={"a": Goal()}, judged_on="b")
    with pytest.raises(InputError, match="unknown fitness"):
        evolve.run(retina, replace(SMALL, goals={"a": Goal(99), "b": Goal(fitness="sse_wht")}))


@pytest.mark.parametrize(
    "changes",
    [
        {"learning": {"loss": ["squared", "cross-entropy"]}, "evolution": {"genes": {"loss": {}}}},
        {"evolution": {"cost": [0, 1], "goals": {"a": {"cost": 0}}}},
    ],
)
def test_a_sweep_that_a_gene_or_every_goal_overrides_is_refused(changes):
    study = {"environment": {"name": "what-where"}, "architecture": {"hidden": 3}, "curriculum": [{"epochs": 1}]}
    with pytest.raises(InputError, match="makes no difference"):
        studies.read(study | changes)


@pytest.mark.parametrize("parts", [2, 3])
def test_separate_equal_parts_have_the_q_worked_out_on_paper(parts):
    """Each has 1/k of the edges and of their ends, so Q = k (1/k − 1/k²)."""
    block = np.kron(np.eye(parts), np.ones((3, 3)))
    env, net = curricula.Environment(np.eye(3 * parts), {"t": np.eye(3 * parts)}), simnet.masked([block] * 3)
    assert evolve.newman_q(env, net, corrected=False) == pytest.approx(1 - 1 / parts)
    assert 0.15 < evolve.newman_q(env, net) < 1 - 1 / parts


@pytest.mark.parametrize("density", [0.3, 0.7])
def test_random_wiring_has_no_q_with_one_output(density):
    rng, env = np.random.default_rng(1), curricula.Environment(np.eye(12), {"t": np.arange(12) < 5})
    nets = [simnet.masked([rng.random(each) < density for each in [(12, 8), (8, 6), (6, 1)]]) for _ in range(15)]
    assert abs(np.mean([evolve.newman_q(env, net) for net in nets])) < 0.02
    assert evolve.newman_q(env, nets[0], corrected=False) > 0.1 and evolve.newman_q(env, simnet.nonmodular(4)) == 0
