"""Studies whose factors are a paper's open choices."""

import pytest

import curricula
import simnet
import studies
from curricula import InputError
from studies.analysis import readings
from tests import processes

STUDY = {
    "replications": 8,
    "record_every": 0,
    "environment": {"name": "what-where"},
    "architecture": {"hidden": 18},
    "learning": {"momentum": [0.5, 0.9]},
    "factors": {
        "rate": {"0": {"learning": {"rate": 0}}, "0.4": {"learning": {"rate": 0.4}}},
        "life": {"short": {"curriculum": [{"epochs": 2}]}, "long": {"curriculum": [{"epochs": 40}]}},
    },
    "readings": {"choices": ["rate", "momentum"]},
    "tables": [{"title": "Table", "published": [{"life": "long", "sse": [100.0, 60.0]}]}],
    "claims": [{"text": "Practice helps", "where": {"life": "long"}, "below": {"life": "short"}}],
}


def test_each_reading_is_judged_as_a_study_of_its_own(tmp_path):
    results = studies.run(STUDY, tmp_path)
    plain = {key: value for key, value in STUDY.items() if key != "readings"}
    for number, levels in enumerate(readings.listed(results)):
        own = results.claims[results.claims["reading"] == number]
        alone = studies.run(plain, only=levels).claims
        assert own["verdict"].tolist() == alone["verdict"].tolist() and own["ours"].tolist() == alone["ours"].tolist()
    counts = readings.shares(results, results.claims).iloc[0]
    assert (counts["readings"], counts["holds"], counts["does not hold"]) == (4, 2, 2)
    means = results.networks.query("life == 'long'").groupby(["rate", "momentum"])["sse"].mean()
    near = results.readings.set_index(["rate", "momentum"])["near"]
    assert near.to_dict() == ((means - 100).abs() <= 60).astype(int).to_dict() and near.sum() == 2
    assert results.choices.set_index("choice")["pairs"].to_dict() == {"rate": 4, "momentum": 2}  # at rate 0 it is moot
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "What each choice moves" in page and (tmp_path / "readings.csv").exists()


def test_a_choices_effect_is_the_ratio_of_matched_means():
    results = studies.run(STUDY)
    means = results.networks.groupby(["rate", "momentum", "life"])["sse"].mean()
    ratios, found = means["0.4"] / means["0"], results.choices.set_index("choice").loc["rate"]
    assert found[["pairs", "ratio", "lowest", "highest"]].tolist() == pytest.approx(
        [4, ratios.median(), ratios.min(), ratios.max()]
    )


def test_a_case_whose_networks_are_all_excluded_stays_in_the_count():
    claim = {"text": "Errors are small", "where": {"life": "long", "momentum": 0.9}, "each": "rate", "at_most": 50}
    study = {key: value for key, value in STUDY.items() if key not in ("readings", "tables")}
    (row,) = studies.run(study | {"claims": [claim], "exclude": {"measure": "sse", "at_least": 60}}).claims.itertuples()
    assert row.verdict == "holds in part (1 of 2)" and "every network is excluded" in row.detail


def test_a_level_that_looks_like_a_number_can_be_chosen(tmp_path):
    done = processes.simnet("run", processes.write(tmp_path, STUDY), "--out", tmp_path / "out", "--only", "rate=0.4")
    assert done.returncode == 0 and "32 networks to train" in done.stderr


def test_a_choice_must_be_a_factor():
    with pytest.raises(InputError, match="did you mean 'momentum'"):
        studies.read(STUDY | {"readings": {"choices": "momentun"}})


@pytest.mark.parametrize("contexts", ["split", "all"])
def test_a_hebbian_step_is_refused_where_contexts_share_a_batch(contexts):
    with pytest.raises(InputError, match='contexts = "each"'):
        rule = simnet.Backprop(0.1, hebbian=0.01, contexts=contexts)
        simnet.train(curricula.dimensions(2, 2), simnet.nonmodular(4), [curricula.Phase(None, 1)], rule=rule)
