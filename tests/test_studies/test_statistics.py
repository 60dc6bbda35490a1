import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import studies
from studies.analysis import claims, intervals, prediction, statistics, trends, verdicts
from studies.spec import schema
from tests import calibration
from tests.samples import study


def test_anova_matches_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.exponential(size=12), rng.exponential(2, size=17)
    ours, theirs = statistics.anova(a, b), stats.f_oneway(a, b)
    assert (ours.f, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.eta_squared == pytest.approx(np.corrcoef(np.r_[a, b], np.arange(29) < 12)[0, 1] ** 2)
    assert ours.d == pytest.approx(stats.ttest_ind(a, b).statistic * np.sqrt(1 / 12 + 1 / 17))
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
    exact = stats.permutation_test([one - other], np.mean, permutation_type="samples")
    assert row["p"] == pytest.approx(exact.pvalue)


def test_twelve_pairs_of_one_sign_get_an_exact_p_and_a_comparison_without_pairs_is_no_test():
    table = pd.DataFrame(
        {"condition": np.repeat([0, 1], 12), "replication": [*range(12)] * 2, "value": np.arange(24.0) ** 2}
    )
    found = statistics.paired_comparisons(table, pd.DataFrame({"f": list("abc")}))
    assert found["p"][0] == found["p_holm"][0] == 2 / 2**12 and found[["p", "p_holm"]][1:].isna().all(axis=None)


@given(st.integers(0, 9999), st.integers(2, 40), st.floats(-1, 1))
def test_a_differences_estimate_interval_and_p_agree(seed, n, shift):
    rng = np.random.default_rng(seed)
    found = intervals.difference(shift + rng.normal(size=(30, n)) * rng.choice([0, 0.01, 2], (30, n)))
    assert (found.low <= found.mean + 1e-12).all() and (found.mean <= found.high + 1e-12).all()
    assert np.array_equal(found.p < 0.05, (found.low > 0) | (found.high < 0))


def test_on_the_retinas_skewed_errors_intervals_cover_and_false_claims_seldom_hold():
    errors = calibration.populations(3000)
    assert calibration.cover(errors, 4000).min() >= 0.92
    assert calibration.false_holds(errors, 300).mean(axis=1).max() <= 0.05


@pytest.mark.parametrize(
    ("measure", "most"), [("sse", np.inf), ("test_mae", 1), ("early_ct2", 1), ("mistaken", np.inf)]
)
def test_an_interval_stays_in_its_measures_range(measure, most):
    table = pd.DataFrame({"case": np.repeat([0, 1, 2], 5), "value": [0, 0, 0, 0, 0.9, 1, 1, 1, 1, 0.1, *[0] * 5]})
    found = statistics.summarise(table, ["case"], measure)
    assert (
        (found["low"] >= 0).all()
        and (found["high"] <= most).all()
        and (found["high"][2] > 0) == (measure == "mistaken")
    )


def test_sameness_needs_the_interval_within_a_margin():
    rng = np.random.default_rng(0)
    one = rng.exponential(size=200)

    def verdict(other, n=200, **margin):
        return claims.compare(schema.Claim(text="", same_as={}, **margin), one[:n], other[:n]).holds

    close = one + rng.normal(0, 0.1, 200)
    assert [verdict(close, margin=0.05), verdict(close, 8, margin=0.05), verdict(close)] == [True, None, None]
    assert [verdict(close + 1, margin=0.05), verdict(close + 1), verdict(close + 1, margin=2)] == [False, False, True]


def test_diverged_networks_count_against_a_claim():
    tests = [{"at_most": 1000}, {"under": 1000, "at_least": 0.5}, {"under": 0, "at_most": 0.5}]
    described = study(
        replications=20, learning={"rate": [0.4, 1e12]}, claims=[{"text": "c", "each": "rate", **t} for t in tests]
    )
    results = studies.run(described)
    assert set(results.claims["verdict"]) == {"holds in part (1 of 2)"}
    assert results.claims["detail"].str.contains("80 of 80 diverged").all()
    results.networks.loc[0, ["status", "sse"]] = "diverged", np.nan  # just one, among sound ones
    sound = [claims.judge(results, schema.Claim(text="", where={"rate": 0.4}, **each))["verdict"] for each in tests]
    assert sound == ["undecided", "holds", "undecided"]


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
    claimed = [{"text": "c", "where": {"curriculum": "long"}, **each} for each in tests]
    claimed.append({"text": "c", "each": "curriculum", "at_most": (short + long) / 2})
    found = studies.run(base | {"tables": [table], "claims": claimed}).claims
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
    assert (table["p_holm"][4:] < 0.05).all()


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_shares_interval_is_clopper_and_pearsons(hits):
    (ours,) = statistics.summarise(
        pd.DataFrame({"value": 1.0 * (np.arange(20) < hits)}), [], "sse", under=1
    ).itertuples()
    assert (ours.low, ours.high) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(method="exact"))


@pytest.mark.parametrize(
    ("means", "rises", "peaks"),
    [([0, 1, 2, 3], True, False), ([0, 2, 3, 1], True, True), ([3, 0, 1, 1], False, False), ([0, 1, 1, 0], None, True)],
)
def test_trends_are_judged_within_replications(means, rises, peaks):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(means + rng.normal(0, 0.2, (30, 4)) + rng.normal(0, 50, (30, 1))).rename_axis(columns="x")
    assert (trends.slope(wide, 1)[0], trends.peak(wide, 1)[0]) == (rises, peaks)
    assert trends.peak(-wide, -1)[0] == peaks


def test_a_flat_course_seldom_shows_a_trend_or_a_peak():
    samples = [
        pd.DataFrame(each).rename_axis(columns="x") for each in np.random.default_rng(0).exponential(size=(300, 20, 7))
    ]
    assert np.mean([trends.slope(each, 1)[0] is True for each in samples]) < 0.05
    assert np.mean([trends.peak(each, 1)[0] is True for each in samples]) < 0.05


def test_a_published_standard_error_is_judged_by_welchs_test():
    values, table = np.random.default_rng(0).normal(size=12), schema.Table(title="t", standard_errors=True)
    for end in verdicts.agreeing(table, values, 20, np.array([0.1])):
        theirs = stats.ttest_ind_from_stats(
            values.mean(), values.std(ddof=1), 12, end, 0.1 * 20**0.5, 20, equal_var=False
        )
        assert theirs.pvalue == pytest.approx(0.05)
