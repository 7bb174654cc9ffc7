"""Floored shifts, formulas and pooled errors against plain sums, in NumPy, compiled code and PyTensor."""

import numpy as np
import pytest

from mixinfer.likelihood import Channel, Component, Likelihood, Parameter, graph
from mixinfer.likelihood.modifiers import ONE, FlooredShift, Formula, Morph, Normalize, Operation, Pooled
from mixinfer.priors import Normal

RATIO = Operation(graph.SAME, ((2.0, "p", Operation(graph.RECIPROCAL, ((1.0, "q", "q"), (3.0, ONE, ONE)))),))
DOWN, UP = np.array([[-4.0], [4.0]]), np.array([[1.0], [-1.0]])
TOP, FAKES, SIGNAL = np.array([[3.0, 9], [2, 1], [1, 5]])
COMPONENTS = (
    Component(
        "top",
        TOP,
        (FlooredShift(("a",), DOWN, UP, 0.5), Morph(("b",), np.array([[-0.1]]), np.array([[0.3]]), 0.5)),
    ),
    Component("fakes", FAKES, (Formula(("b", "c"), ("p", "q"), RATIO),)),
    Component("signal", SIGNAL, (Formula(("c", "a"), ("p", "q"), RATIO),), True),
)
POOLS = (("x", "y"), np.array([1.0, 2])), (("x", ONE), np.array([0.5, 0.7])), ((ONE, "z"), np.array([0.1, 0.2]))
MODEL = Likelihood(
    (
        Channel(
            "pooled",
            ("0", "1"),
            tuple(
                Component(each.name, each.nominal, (*each.modifiers, Pooled(*pool)), each.signal)
                for each, pool in zip(COMPONENTS, POOLS, strict=True)
            ),
        ),
        Channel("whole", ("0", "1"), (Component("top", TOP, (FlooredShift(("a",), DOWN, UP), Normalize(12.0))),)),
    ),
    tuple(Parameter(name, Normal(0, 1)) for name in "abcxyz"),
)
POINTS = np.random.default_rng(0).normal(size=(6, 40))


def change(value, down, up, width):
    u = np.clip(value / width, -1, 1)
    return value / 2 * (up - down + (up + down) * u * (3 * u**4 - 10 * u**2 + 15) / 8)


def plain(a, b, c, x, y, z):
    top, fakes = np.exp(change(b, -0.1, 0.3, 0.5)), 2 * b / (c * c + 3)
    pooled = top * np.maximum(TOP[:, None] + change(a, DOWN, UP, 0.5), 0) + fakes * FAKES[:, None]
    pooled += [x * np.hypot(top, 0.5 * fakes), y * 2 * top]
    whole = np.maximum(TOP[:, None] + change(a, DOWN, UP, 1), 0)
    size = 2 * c / (a * a + 3)
    signal = size * SIGNAL[:, None] + [0 * z, 0.2 * z * abs(size)]
    return np.vstack([pooled, 12 * whole / whole.sum(axis=0), 1.5 * signal, 0 * signal])


def test_numpy_agrees_with_plain_sums():
    np.testing.assert_allclose(np.vstack(MODEL.parts(np, 1.5, POINTS)), plain(*POINTS), rtol=1e-11, atol=1e-12)


@pytest.mark.slow
def test_compiled_code_and_pytensor_agree():
    import pytensor.tensor as pt

    from mixinfer.likelihood import compiled

    np.testing.assert_allclose(compiled.parts(MODEL, 1.5, POINTS), plain(*POINTS), rtol=1e-11, atol=1e-12)
    tensor = pt.concatenate(MODEL.parts(pt, pt.constant(1.5), pt.constant(POINTS[:, :1])))
    np.testing.assert_allclose(tensor.eval(mode="FAST_COMPILE"), plain(*POINTS[:, :1]), rtol=1e-6)
    counts, x = np.array([5.0, 9, 0, 11]), np.array([[0.3, 0.8, 0.6, -0.2, 0.4, 1.1]]).T
    up, down = (MODEL.log_likelihood(counts[None], 1.5, (x + h * np.eye(6))[:, None])[0] for h in (1e-6, -1e-6))
    np.testing.assert_allclose(compiled.gradient(MODEL, counts, 1.5, x)[:, 0], (up - down) / 2e-6, rtol=1e-5)
