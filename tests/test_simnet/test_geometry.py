"""The geometry of representations, against scikit-learn, SciPy and cases worked out on paper."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import linalg, stats
from sklearn import decomposition, linear_model, metrics, preprocessing

import curricula
import simnet
from curricula import InputError, Phase
from simnet import diagnostics

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(3, 12, 7)), RNG.normal(size=(3, 12, 30))


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "cosine"])
def test_distances(metric):
    np.testing.assert_allclose(
        diagnostics.distances(X, metric)[2], metrics.pairwise_distances(X[2], metric=metric), atol=1e-7
    )


def test_fits_to_models():
    matrix, upper = diagnostics.distances(X), np.triu_indices(12, 1)
    models = {"kind": diagnostics.model_matrix(list("aabbccaabbcc")), "y": diagnostics.model_matrix(Y[0])}
    for method, theirs in (("spearman", stats.spearmanr), ("pearson", stats.pearsonr)):
        assert diagnostics.model_fit(matrix, models, method)["kind"][1] == pytest.approx(
            theirs(matrix[1][upper], models["kind"][upper])[0]
        )
    design = preprocessing.scale(np.column_stack([each[upper] for each in models.values()]))
    fitted = linear_model.LinearRegression().fit(design, preprocessing.scale(matrix[1][upper]))
    assert [each[1] for each in diagnostics.model_fit(matrix, models, "regression").values()] == pytest.approx(
        fitted.coef_
    )
    assert np.isnan(diagnostics.model_fit(1 - np.eye(12), models)["y"])
    with pytest.raises(InputError, match="sum of the others"):
        diagnostics.model_fit(matrix, {"a": models["y"], "b": 2 * models["y"]}, "regression")


def test_cka_is_the_alignment_of_centred_kernels_and_ignores_rotation_and_size():
    one, other = (
        preprocessing.KernelCenterer().fit_transform(metrics.pairwise.linear_kernel(each[0])) for each in (X, Y)
    )
    assert diagnostics.cka(X, Y)[0] == pytest.approx(np.vdot(one, other) / np.linalg.norm(one) / np.linalg.norm(other))
    assert diagnostics.cka(X, 3 * X @ stats.ortho_group.rvs(7, random_state=0) + 1) == pytest.approx(1)


@pytest.mark.parametrize("activity", [X, Y])
def test_dimensionality_and_scaling_follow_the_principal_components(activity):
    components = decomposition.PCA().fit(activity[0])
    variances = components.explained_variance_
    assert diagnostics.dimensionality(activity)[0] == pytest.approx(variances.sum() ** 2 / (variances**2).sum())
    points = diagnostics.scaling(diagnostics.distances(activity[0]))
    np.testing.assert_allclose(abs(points), abs(components.transform(activity[0])[:, :2]), atol=1e-8)


def test_planes_that_share_a_line_and_are_tilted_by_30_degrees():
    flat, tilt = X[0, :, :2], np.radians(30)
    one, other = flat @ [[1, 0, 0], [0, 1, 0]], flat @ [[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)]] + 5
    assert diagnostics.principal_angles(one, other) == pytest.approx([0, 30], abs=1e-5)
    assert np.isnan(diagnostics.principal_angles(one[:, :1] * [0, 0, 1], one)).tolist() == [False, True]


def test_principal_angles_match_scipy():
    planes = [decomposition.PCA(3).fit(each[1]).components_.T for each in (X, Y[..., :7])]
    expected = np.degrees(linalg.subspace_angles(*planes))[::-1]
    np.testing.assert_allclose(diagnostics.principal_angles(X, Y[..., :7], 3)[1], expected)


def test_a_run_has_them_at_any_layer_and_time(retina):
    names = ["rsa", "dimensionality", "task_angle", "task_cka", "variance_selectivity"]
    run = simnet.train(
        retina, simnet.modular(what=[12, 10], where=[6, 5]), [Phase(epochs=200)], replications=3, record_every=100
    )
    found = simnet.diagnose(run, names, layer=1, along=True)
    earlier = run.at(epoch=100).hidden(layer=1)
    np.testing.assert_allclose(
        found.history.query("epoch == 100")["dimensionality"], diagnostics.dimensionality(earlier), rtol=1e-5
    )
    fit = diagnostics.model_fit(
        diagnostics.distances(run.hidden(layer=1)), {"where": diagnostics.model_matrix(retina.targets["where"])}
    )
    np.testing.assert_allclose(found.networks["rsa_where"], fit["where"], atol=1e-5)
    means = run.hidden(layer=2).reshape(3, 9, 9, -1).mean(2)  # for each shape
    np.testing.assert_allclose(
        found.units.query("layer == 2 and task == 'what'")["task_variance"], means.var(1).ravel(), atol=1e-6
    )
    last, places = simnet.diagnose(run, names).networks, run.hidden().reshape(3, 9, 9, -1).mean(1)
    fractions = (means.var(1) - places.var(1)) / (means.var(1) + places.var(1))
    np.testing.assert_allclose(last["variance_selectivity"], abs(fractions).mean(1), atol=1e-4)
    np.testing.assert_allclose(last["task_angle"], diagnostics.principal_angles(means, places)[:, 0], atol=0.01)
    with pytest.raises(InputError, match="hidden layer"):
        simnet.diagnose(run, names, layer=3)


def test_with_cues_each_task_has_its_own_activity():
    run = simnet.train(curricula.dimensions(2, 1, 3), simnet.nonmodular(8), [Phase(epochs=20)], replications=2)
    one, other = (run.hidden(context=[task]) for task in run.env.tasks)
    found = simnet.diagnose(run, ["task_angle", "task_cka"]).networks
    np.testing.assert_allclose(found["task_cka"], diagnostics.cka(one, other), rtol=1e-5)
    np.testing.assert_allclose(found["task_angle"], diagnostics.principal_angles(one, other)[:, 0], rtol=1e-3)


def test_the_dendrogram_puts_near_patterns_together_and_keeps_labels_as_text():
    figure, labels = Figure(), ["$a", "b$^$", "$c", "d"]
    axes, matrix = figure.subplots(1, 3), diagnostics.distances([[0], [10], [1], [11]])
    for each, plot in zip(axes, (diagnostics.plot_dendrogram, diagnostics.plot_distances, diagnostics.plot_scaling)):
        plot(each, matrix, labels)
    figure.draw_without_rendering()
    order = [each.get_text() for each in axes[0].get_xticklabels()]
    assert {frozenset(order[:2]), frozenset(order[2:])} == {frozenset(labels[::2]), frozenset(labels[1::2])}
