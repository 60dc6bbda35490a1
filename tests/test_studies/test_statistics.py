import numpy as np
import pandas as pd
import pytest
from scipy import stats

import studies
from studies import prediction, statistics
from tests.samples import study


def test_anova_and_intervals_match_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.exponential(size=12), rng.exponential(2, size=17)
    ours, theirs = statistics.anova(a, b), stats.f_oneway(a, b)
    assert (ours.f, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.eta_squared == pytest.approx(np.corrcoef(np.r_[a, b], np.arange(29) < 12)[0, 1] ** 2)
    assert ours.d == pytest.approx(stats.ttest_ind(a, b).statistic * np.sqrt(1 / 12 + 1 / 17))
    row = statistics.summarise(pd.DataFrame({"value": a}), []).iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    assert statistics.anova(np.zeros(5), np.zeros(5)).p == 1


def test_holm_worked_by_hand():
    np.testing.assert_allclose(statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


def test_comparisons_pair_conditions_that_differ_in_one_factor():
    results = studies.run(study())
    one, other = (
        results.networks.query("curriculum == 'together' and architecture == @a")["sse"].to_numpy()
        for a in ("shared", "split")
    )
    row = results.comparisons.iloc[0]
    assert len(results.comparisons) == 4 and (row["first"], row["second"]) == ("shared, together", "split, together")
    assert row["difference"] == pytest.approx((one - other).mean())
    assert row["p"] == pytest.approx(stats.wilcoxon(one, other, method="approx", correction=True).pvalue)


def test_verdicts_follow_the_data():
    base = study(
        replications=30,
        curricula={"short": [{"epochs": 2}], "long": [{"epochs": 60}]},
        architectures={"a": {"hidden": 18}},
    )
    short, long = studies.run(base).summary()["mean"]
    table = {"title": "T", "contrast": "curriculum", "significant": [{"sse": False}]}
    table["published"] = [
        {"curriculum": "short", "sse": short},
        {"curriculum": "long", "sse": [long + 10, 5]},
        {"curriculum": "x", "sse": 1},
    ]
    tests = [
        {"below": {"curriculum": "short"}},
        {"above": {"curriculum": "short"}},
        {"same_as": {"curriculum": "short"}},
    ]
    claims = [{"text": "c", "where": {"curriculum": "long"}, **each} for each in tests]
    claims.append({"text": "c", "each": "curriculum", "at_most": (short + long) / 2})
    found = studies.run(base | {"tables": [table], "claims": claims}).claims
    expected = [
        "reproduced",
        "differs",
        "not judged",
        "differs",
        "holds",
        "does not hold",
        "does not hold",
        "holds in part (1 of 2)",
    ]
    assert found["verdict"].tolist() == expected
    assert found["detail"][1] == "direction holds" and found["distance"][1] == pytest.approx(-2)


def test_prediction_is_judged_on_held_out_replications():
    results = studies.run(study(replications=40, diagnostics={"names": ["vh"], "early": 2}, prediction={}))
    networks = results.networks
    networks["early_fluke"] = networks["sse"] * np.where(networks["replication"] % 2, -1, 1)
    best = prediction.prediction(results).query("best")  # perfect on the even half, and reversed on the odd one
    assert (best["predictor"] == "early_fluke").all() and (best["rho"] < -0.9).all()
    del networks["early_fluke"]
    networks["early_twin"] = -networks["sse"]
    best = prediction.prediction(results).query("best")
    assert (best["predictor"] == "early_twin").all() and (best["sign"] == -1).all() and np.allclose(best["rho"], 1)


def test_folders_are_compared_condition_by_condition():
    slow, fast = (studies.run(study(learning={"rate": rate})) for rate in (0.01, [0.4]))
    table = studies.compare(slow, fast, measures=["sse"])
    np.testing.assert_allclose(table["difference"][4:], fast.summary()["mean"] - slow.summary()["mean"])
    assert (table["p_holm"][4:] < 0.01).all()


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_shares_interval_is_wilsons(hits):
    (ours,) = statistics.summarise(pd.DataFrame({"value": 1.0 * (np.arange(20) < hits)}), [], share=True).itertuples()
    assert (ours.low, ours.high) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(method="wilson"))
