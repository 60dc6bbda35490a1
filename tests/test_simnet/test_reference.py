"""The reference is what the engines are held to, so it is checked first."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tests import reference


@pytest.mark.parametrize("reading", ["margin", "exact"])
def test_messages_are_minus_the_numerical_gradient(reading):
    rng = np.random.default_rng(0)
    shapes = [(6, 4), (7, 3), (6, 5)]
    flat, x, control = rng.normal(size=sum(a * b for a, b in shapes)), rng.normal(size=3), [1.0, 0.0]
    target, binary = np.array([1, 0, 1, 0, 0.3]), np.array([True, True, True, True, False])

    def unpack(values):
        return [part.reshape(shape) for part, shape in zip(np.split(values, [24, 45]), shapes)]

    def loss(values):
        return (
            reference.error(reference.forward(unpack(values), x, control)[1], target, binary, reading) ** 2
        ).sum() / 2

    inputs, a = reference.forward(unpack(flat), x, control)
    told = reference.messages(unpack(flat), inputs, reference.error(a, target, binary, reading) * a * (1 - a))
    np.testing.assert_allclose(np.concatenate([m.ravel() for m in told]), -approx_fprime(flat, loss), atol=1e-6)


def test_pcgrad_on_a_case_worked_by_hand():
    # (1, 0) loses its part along (-1, 1) and becomes (0.5, 0.5). (-1, 1) loses its part along (1, 0).
    (total,) = reference.pcgrad([[np.array([1.0, 0.0])], [np.array([-1.0, 1.0])]], 1)
    np.testing.assert_allclose(total, [0.5, 1.5])


def test_the_generator_is_splitmix64():
    assert [reference.draw(0, i) for i in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
