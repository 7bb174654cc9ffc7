"""The choice of nodes."""

from dataclasses import replace

import numpy as np

from mixinfer.results.tabulation import Request, axis_for, tabulate


def test_easing_spares_a_far_kink_and_keeps_the_tolerance_elsewhere():
    def exact(t):
        return -((t - 1) ** 2) / 8 + 0.3 * np.maximum(t - 6, 0)

    def table(request):
        axis = axis_for((0, np.inf), (20, np.inf), (0, 9))
        return tabulate(lambda t: (exact(t)[None], 0 * t[None]), axis, (0, np.inf), (0, 9), request)

    request = Request(1e-4, depth=5)
    strict, eased = table(request), table(replace(request, easing=lambda own: np.where(own.nodes[:-1] > 4, 300, 1)))
    assert len(eased.nodes) < 0.7 * len(strict.nodes)
    t = np.linspace(0, 8, 801)
    misses = np.abs(eased(t)[0] - exact(t))
    assert misses[t < 4].max() < request.tolerance
    assert misses.max() < 3 * 300 * request.tolerance  # profiles state three times the error at a kink
