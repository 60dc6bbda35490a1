"""How often intervals cover, and false claims hold, in samples of 20 drawn from many What/Where networks."""

import itertools

import numpy as np
import pandas as pd

import studies
from studies.analysis import claims, statistics
from studies.spec import schema

SAMPLE = 20


def populations(replications):
    """(replication, condition): the final SSE in the ten conditions of the main study, on a seed of its own."""
    table = studies.run("what-where", replications=replications, seed=2, set={"record_every": 0}).networks
    return table.pivot(index="replication", columns=["architecture", "curriculum"], values="sse")


def _samples(errors, count):
    return errors.to_numpy()[np.random.default_rng(0).integers(len(errors), size=(count, SAMPLE))]


def cover(errors, count):
    """For each condition, the share of intervals that hold its mean."""
    samples, shares = _samples(errors, count), {}
    for at, (name, mean) in enumerate(errors.mean().items()):
        table = pd.DataFrame({"sample": np.arange(count).repeat(SAMPLE), "value": samples[..., at].ravel()})
        found = statistics.summarise(table, ["sample"], "sse")
        shares[name] = ((found["low"] <= mean) & (mean <= found["high"])).mean()
    return pd.Series(shares)


def false_holds(errors, count):
    """(kind of claim, condition): the share of samples in which a claim holds that is false by the least amount.

    Comparisons are with the next condition, and are made false by moving or scaling it.
    """
    samples, means, rates = _samples(errors, count), errors.mean().to_numpy(), {}
    for at, other in itertools.pairwise([*range(len(means)), 0]):
        one, two, gap = samples[..., at], samples[..., other], means[at] - means[other]
        solved, margin = (errors.iloc[:, at] < 0.1).mean(), 2 * (errors.iloc[:, at] - errors.iloc[:, other]).std()
        cases = {
            "at_most": (claims.bound, {"at_most": means[at] - 1e-9}, [one]),
            "at_least": (claims.bound, {"at_least": means[at] + 1e-9}, [one]),
            "a share at_most": (claims.bound, {"under": 0.1, "at_most": solved - 1e-9}, [1.0 * (one < 0.1)]),
            "a share at_least": (claims.bound, {"under": 0.1, "at_least": solved + 1e-9}, [1.0 * (one < 0.1)]),
            "below": (claims.compare, {"below": {}}, [one, two + gap]),
            "above": (claims.compare, {"above": {}}, [one, two + gap]),
            "below a ratio": (claims.compare, {"below": {}, "ratio": means[at] / means[other]}, [one, two]),
            "above a ratio": (claims.compare, {"above": {}, "ratio": means[at] / means[other]}, [one, two]),
            "same_as": (claims.compare, {"same_as": {}, "margin": margin}, [one, two + gap - margin]),
            "rises_with": (claims.correlate, {"rises_with": "sse"}, [one, np.roll(two, 1, axis=0)]),
            "falls_with": (claims.correlate, {"falls_with": "sse"}, [one, np.roll(two, 1, axis=0)]),
        }
        for kind, (judge, fields, sides) in cases.items():
            spec = schema.Claim(text="", **fields)
            rates.setdefault(errors.columns[at], {})[kind] = np.mean(
                [judge(spec, *each).holds is True for each in zip(*sides)]
            )
    return pd.DataFrame(rates)
