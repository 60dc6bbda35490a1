"""What the README says reproduces, from the built-in studies as they ship."""

import pytest

import studies
from studies.report import sections


def verdicts(results):
    return results.claims.query("kind == 'claim'").set_index("source")["verdict"]


def test_tables_1_and_2_reproduce_and_forgetting_differs():
    results = studies.run("what-where")
    means = results.claims.query("kind == 'mean'")
    forgetting = means["subject"].str.contains("where-then-what|what-then-where")
    assert (means["verdict"] == "differs").equals(forgetting) and (len(means), forgetting.sum()) == (20, 2)
    assert set(verdicts(results)) == {"holds"}
    table = sections.main_tables(results)[0]
    for row in (dict(zip(table.header, each)) for each in table.rows if each[-1]):
        low, high = map(float, row["range at the paper's n"].split(" to "))
        assert (low <= float(row["paper"]) <= high) == (row["verdict"] == "reproduced")


def test_long_training_and_clipping_solve_only_some_networks():
    long = studies.run("long-training", replications=60, set={"learning.targets": ["margin"], "record_every": 0})
    assert verdicts(long).tolist() == ["does not hold", "holds"]
    found = verdicts(remedies := studies.run("remedies", replications=60, set={"record_every": 0}))
    assert found.iloc[0] == "does not hold" and "perfect learning" in found.index[0]
    assert (
        0.15
        < (remedies.networks.query("remedy == 'clip-0.001' and teaching == 'simultaneous'")["sse"] < 0.1).mean()
        < 0.6
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("blocked-interleaved", {}),
        ("new-knowledge", {"set": {"record_every": 25}}),
        ("sharing", {"replications": 8, "only": {"overlap": [0, 0.6, 1]}}),
        ("teacher-similarity", {"replications": 30}),
    ],
)
def test_the_published_directions_hold(name, options):
    assert set(verdicts(studies.run(name, **options))) == {"holds"}


def test_most_of_holtons_values_reproduce():
    results = studies.run("task-similarity", replications=30, set={"record_every": 0})
    assert (results.claims.query("kind == 'mean'")["verdict"] == "reproduced").mean() > 0.7


def test_the_pressures_keep_their_order_on_a_fresh_seed():
    options = {
        "seed": 77,
        "replications": 2,
        "only": {"cost": 0, "curriculum": ["forgetting", "together", "what-first"]},
    }
    options["only"] |= {"loss": ["squared", "cross-entropy"]}
    shared = studies.run("evolve-pressures", **options).table("generations").query("generation == 59")
    means = shared.groupby(["loss", "curriculum"])["units_shared"].mean()
    order = [*means["squared"][["forgetting", "together", "what-first"]], means["cross-entropy", "together"]]
    assert order == sorted(order) and order[1] < 5 and order[3] > 12


@pytest.mark.usefixtures("real_mnist")
def test_the_multitask_pattern_holds_and_most_values_differ():
    """The classifiers' four pairs. The autoencoders' take too long for a test."""
    pytest.importorskip("torch")
    results = studies.run(
        "multitask-classifier", device="cpu", replications=8, set={"record_every": 0, "diagnostics.along": []}
    )
    pattern = verdicts(results).filter(like="Serial training gives")
    assert pattern.tolist() == ["holds"] * 4
    assert (results.claims.query("kind == 'mean'")["verdict"] == "reproduced").sum() <= 10
