"""How well the defaults learn, how well intervals and claims are calibrated, and how fast files are read."""

import tempfile

import numpy as np
import pandas as pd
from sklearn import datasets

import curricula
import simnet
from tests import calibration
from tests.benchmarks.timing import best, header, row

WIDTHS, RATES = (10, 30, 100, 300), 0.4 / 2.0 ** np.arange(-1, 8)


def unseen_tables():
    """None of these played a part in choosing the defaults."""
    for name in ("wine", "breast_cancer"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    yield "diabetes, in thirds", x, np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    yield "two moons", *datasets.make_moons(300, noise=0.25, random_state=0)
    yield "five noisy classes", *datasets.make_classification(2000, 20, n_informative=8, n_classes=5, random_state=0)
    yield (
        "40 patterns of 200 inputs",
        *datasets.make_classification(40, 200, n_informative=9, n_classes=4, random_state=0),
    )


def accuracy(x, y, hidden, rate=None):
    env = curricula.Environment(x, {"kind": y.astype(str)})
    plan, rule = [curricula.Phase(None, 150)], simnet.Backprop(rate)
    run = simnet.train(env, simnet.nonmodular(hidden), plan, rule=rule, replications=8, record_every=None)
    return 100 * (run.outputs().argmax(2) == env.targets["kind"].argmax(1)).mean()


def defaults(tables=None):
    """Training accuracy: the worst of four units of measure, against the best rate on standardised inputs."""
    header("Table", *(f"{width} hidden units" for width in WIDTHS))
    for name, x, y in tables or unseen_tables():
        forms, cells = (x, x / 1000, x * 1000 + 5, (x - x.min(0)) / np.ptp(x, axis=0)), []
        for width in WIDTHS:
            tuned = max(accuracy((x - x.mean(0)) / x.std(0), y, width, rate) for rate in RATES)
            cells.append(f"{min(accuracy(form, y, width) for form in forms):.1f} / {tuned:.1f}")
        row(name, *cells)


def verdicts():
    errors = calibration.populations(20_000)
    cover = calibration.cover(errors, 20_000)
    header("Cover of 95% intervals: least", "Mean")
    row(cover.min(), cover.mean())
    header("Claim", "False holds: mean", "In the worst condition")
    for kind, rates in calibration.false_holds(errors, 4000).iterrows():
        row(kind, rates.mean(), rates.max())


def reading():
    table = pd.DataFrame(np.random.default_rng(0).random((50_000, 100)).round(4)).add_prefix("in")
    header("A CSV file of 34 MB", "Ours, s", "pandas, s")
    with tempfile.TemporaryDirectory() as folder:
        for name, marks in (("Commas and points", {}), ("Semicolons and decimal commas", {"sep": ";", "decimal": ","})):
            table.assign(kind=np.where(table["in0"] > 0.5, "a", "b")).to_csv(
                path := f"{folder}/a.csv", index=False, **marks
            )
            ours = best(lambda path=path: curricula.read_patterns(path, inputs="in*", tasks={"kind": "kind"}))
            row(name, ours, best(lambda path=path, marks=marks: pd.read_csv(path, **marks)))
