"""Figures plot the numbers that the tables hold."""

import re

import numpy as np
import pytest

import simnet
import studies
from curricula import InputError, Phase
from studies.execution.running import Watcher
from studies.report import figures, learning, maps, outcomes
from studies.spec import schema
from tests.samples import study


@pytest.fixture(scope="module")
def results():
    plans = {"c": [{"epochs": 3}, {"epochs": 0}, {"epochs": 2}]}
    return studies.run(study(curricula=plans, learning={"rate": [0.1, 0.4]}))


def spec(kind, **fields):
    return schema.Figure(kind=kind, title="t", **fields)


def totals(results):
    """Each record's SSE over all tasks, for the first condition."""
    return results.history_of(condition=0).groupby(["replication", "phase", "epoch"])["sse"].sum()


def test_curves(results):
    (line, *_) = learning.curves(results, spec("curves", where={"architecture": "shared", "rate": 0.1})).axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), totals(results).groupby("epoch").mean(), rtol=1e-5)


def test_examples_with_a_phase_of_no_epochs(results):
    (line,) = learning.examples(results, spec("examples", where={"condition": 0})).axes[0].lines
    best = results.networks.query("condition == 0")["sse"].idxmin()
    np.testing.assert_allclose(line.get_xydata(), totals(results)[best].reset_index()[["epoch", "sse"]], rtol=1e-6)


def test_lines_spreads_and_maps(results):
    means = results.networks.groupby("condition")["sse"].mean()
    lines = outcomes.line(results, spec("line", x="rate", lines="architecture")).axes[0].lines
    np.testing.assert_allclose(np.concatenate([each.get_ydata() for each in lines]), means)
    dots, diamonds = outcomes.spread(results, spec("spread")).axes[0].lines
    np.testing.assert_allclose(dots.get_xdata(), results.networks["sse"])
    np.testing.assert_allclose(diamonds.get_xdata(), means)
    (mesh,) = maps.heatmap(results, spec("heatmap", x="rate", y="architecture")).axes[0].collections
    np.testing.assert_allclose(mesh.get_array().ravel(), means)


def test_a_name_that_no_font_has_is_left_to_the_browser():
    for name, shown in (("mały", "png"), ("\U000f0001", "svg")):
        results = studies.run(study(architectures={name: {"hidden": 3}}))
        drawn = figures.draw(results, spec("spread"), 1)
        assert drawn.shown == shown and name in drawn.images["svg"].decode()


def test_a_style_names_colours_and_sizes_what_a_figure_shows(tmp_path):
    style = {"labels": {"sse": "Error"}, "levels": {"split": "Modular", "spilt": "x"}, "colours": {"split": "#112233"}}
    figure = {
        "kind": "curves",
        "title": "Curves",
        "panels": "curriculum",
        "size": [5, 2],
        "ylim": [0, 9],
        "letters": True,
    }
    notes = []
    watcher = type("Listening", (Watcher,), {"note": lambda self, text: notes.append(text)})()
    results = studies.run(study(style=style | {"pdf": True}, figures=[figure]), tmp_path, watcher=watcher)
    drawn = results.figure("Curves", labels={"epoch": "Time"})
    first, second = drawn.axes
    assert (first.get_ylabel(), first.get_xlabel(), second.get_ylim()) == ("Error", "Time", (0, 9))
    assert [each.get_text() for each in drawn.legends[0].texts] == ["shared", "Modular"]
    assert [each.get_color() for each in first.lines[:2]] == ["#0072B2", "#112233"]
    assert drawn.get_size_inches().tolist() == [5, 2] and [each.texts[0].get_text() for each in drawn.axes] == [
        "a",
        "b",
    ]
    assert (tmp_path / "figures/01-curves.pdf").read_bytes().startswith(b"%PDF") and drawn._repr_png_()
    assert notes == ["No figure has anything that levels.spilt names."]
    with pytest.raises(InputError, match=r"colours\.split must be a colour"):
        results.figure(1, colours={"split": "bleu"})
    with pytest.raises(InputError, match="did you mean 'heatmap'"):
        results.figure("heatmp")


def test_heat_maps_keep_their_digits_and_axes_say_what_they_show(results):
    figure = results.figure("heatmap", x="rate", y="architecture", measures="aae")
    shown = [float(each.get_text()) for each in figure.axes[0].texts]
    np.testing.assert_allclose(shown, results.networks.groupby("condition")["aae"].mean(), rtol=5e-3)
    assert results.figure("line", x="rate", measures="mae").axes[0].get_ylabel() == "maximum error"


def test_a_runs_curves_keep_the_networks_that_met_their_criterion(retina):
    run = simnet.train(retina, simnet.nonmodular(18), [Phase("where", 40, until_sse=5)], replications=6)
    assert run.final["epochs"].nunique() > 1
    lines = run.plot().axes[0].lines
    assert [each.get_ydata()[-1] for each in lines] == pytest.approx(run.summary()["sse"].tolist())


def test_a_report_opens_with_its_findings_and_gives_its_methods(tmp_path):
    claim = {"text": "Errors are huge", "at_least": 1000}
    changes = {"question": "Is it <so>?", "claims": [claim], "learning": {"rate": [0.1, 0.25], "ewc": 0, "l2": 0.001}}
    results = studies.run(study(**changes), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    order = ["Is it &lt;so&gt;?", '<li class="no">Errors are huge: does not hold.', "<img", "<nav", "<table"]
    assert [page.index(each) for each in order] == sorted(map(page.index, order))
    assert all(f'id="{each}"' in page for each in re.findall('href="#(.+?)"', page))
    for fact in ("rate 0.1 or 0.25", "l2 0.001", "81 patterns", "8 replications (seed 3)", "Each of 8 conditions"):
        assert fact in results.methods
