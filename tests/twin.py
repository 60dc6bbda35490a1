"""Holds an engine to the float64 twin."""

import numpy as np

import simnet
from simnet.model.measures import MEASURES
from simnet.runtime import streams
from tests import reference


def net_of(run):
    model = run.networks.model
    groups = tuple(run.env.groups.values())
    return reference.Net(str(model.activation), str(model.output), groups, model.shape.late, model.clip)


def check(env, architecture, plan, rule, surgery=None, count=3, **options):
    run = simnet.train(env, architecture, plan, rule=rule, replications=count, seed=5, **options)
    model, net = run.networks.model, net_of(run)
    masks, drawn = model.shape.split(run.cohort.full.wiring(env)), run.cohort.initial_weights(run.env).astype(float)
    usual = rule.init is None and set(architecture.biases) <= {"learned", "none", "fixed"}
    for k, key in enumerate(streams.keys(5, range(count))):
        start = None if usual else model.shape.split(drawn[k])
        weights, history = reference.train(run.env, net, masks, run.curriculum, run.rule, key, surgery, start)
        for ours, expected in zip(model.shape.split(run.outcome.weights[k]), weights):
            np.testing.assert_allclose(ours, expected, atol=3e-4, rtol=1e-4)
            assert np.all(ours[expected == 0] == 0)
        ours = run.history.query("replication == @k")[list(MEASURES)].to_numpy()
        np.testing.assert_allclose(ours, history.reshape(-1, len(MEASURES)), atol=3e-4, rtol=3e-4)
    return run
