import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import mixinfer as mi


@pytest.mark.parametrize(
    ("label", "drawn"),
    [
        ("$m_{jj}$ [GeV]", "$m_{jj}$ [GeV]"),
        (r"$\nonsense$", r"\$\nonsense\$"),
        ("in $", r"in \$"),
        ("$x$ in $", r"\$x\$ in \$"),
        (r"in \$", r"in \$"),
        (r"$x_1$ in \$", r"$x_1$ in \$"),
        ("$x_1$\n$x_2$", "$x_1$\n$x_2$"),
        ("$x\n$", "\\$x\n\\$"),
    ],
)
def test_a_label_is_typeset_only_if_it_is_mathematics(label, drawn):
    ax = mi.check(mi.HistogramModel([1, 5], [9, 3]), [9, 4]).fit.plot(Figure().subplots(), variable=label)
    ax.figure.savefig(io.BytesIO())
    assert ax.child_axes[0].get_xlabel() == drawn


def test_an_excess_is_drawn_against_the_fit_without_its_signal():
    fit = mi.check(mi.HistogramModel([0, 20], [100, 50]), [100, 100]).fit
    lower = fit.plot(Figure().subplots()).child_axes[0]
    (line,) = (each for each in lower.patches if each.get_label() == "Without signal")
    assert line.get_data().values == pytest.approx(np.array([100, 50]) / fit.expected)
    assert lower.get_ylim()[0] < line.get_data().values.min()
