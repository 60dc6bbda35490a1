"""Figures plot the numbers that the tables hold."""

import numpy as np
import pytest

import studies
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
