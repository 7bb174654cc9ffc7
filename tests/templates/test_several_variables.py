"""Samples with several columns, and histograms with several axes."""

import pickle

import hist
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

import mixinfer as mi
from mixinfer.inference.routes import Job

RNG = np.random.default_rng(0)
SIGNAL, BACKGROUND, OBSERVED = (RNG.normal(mean, 1, (n, 2)) for mean, n in ((1.5, 20_000), (0, 50_000), (0, 1000)))
GRID = [[0, 1, 2], [0.5, 1.5]]
B = mi.Gamma(1000, 50)


def limit(model, observed):
    return model.marginal_likelihood(observed, method="direct", tolerance=0.03, depth=12).upper_limit()


def expected_limit(model, background=BACKGROUND):
    """That for counts which equal the background's expectation."""
    core = model.rate_model()
    job = Job(core, model.counts(background) * 1000 / len(background), tolerance=0.05)
    return job.curve(model.record(core, None), "direct", 12).upper_limit()


def named(events):
    return pd.DataFrame(events, columns=["energy", "angle"])


def filled(events, weight=1.0, order=(0, 1)):
    axes = [hist.axis.Variable([-9, *edges, 9], name=name) for edges, name in zip(GRID, "xy", strict=True)]
    return hist.Hist(*(axes[k] for k in order), storage="weight").fill(*events.T[list(order)], weight=weight)


@pytest.mark.parametrize("make", [mi.BinnedModel, mi.UnbinnedModel])
def test_two_variables_do_as_well_as_their_best_combination(make):
    both = expected_limit(make(SIGNAL, BACKGROUND, b=B))
    best, first = (expected_limit(make(SIGNAL @ w, BACKGROUND @ w, b=B), BACKGROUND @ w) for w in ([1, 1], [1, 0]))
    assert both == pytest.approx(best, rel=0.05)
    assert both < 0.7 * first


def test_a_useless_variable_is_left_out_and_a_reversed_one_is_turned():
    signal = SIGNAL * [-1, 1] - [0, 1.5]
    model = mi.BinnedModel(named(signal), named(BACKGROUND), b=B)
    assert "The score is minus energy alone" in repr(model)
    alone = mi.BinnedModel(-signal[:, 0], -BACKGROUND[:, 0], b=B)
    np.testing.assert_array_equal(model.counts(OBSERVED), alone.counts(-OBSERVED[:, 0]))


@pytest.mark.parametrize("discrete", [False, True])
def test_thin_simulation_predicts_the_counts_of_fresh_events(discrete):
    """A score that was fitted to the background's own events would leave too few of them in the top bins."""
    rng, pulls = np.random.default_rng(1), []

    def draw(mean, size):
        events = rng.normal(mean, 1, (size, 2))
        return np.column_stack([events[:, 0], events[:, 1] > 0.5 if discrete else events[:, 1]])

    for _ in range(25):
        model = mi.BinnedModel(draw(1, 1000), draw(0, 400))
        simulated, true = model.effective_events, model.counts(draw(0, 8000)) / 20
        assert true.min() > 0
        pulls.append((simulated[-3:].sum() - true[-3:].sum()) / np.sqrt(true[-3:].sum()))
    assert abs(np.mean(pulls)) < 0.6


def test_a_given_grid_is_the_plain_poisson_likelihood():
    model = mi.BinnedModel(SIGNAL, BACKGROUND, GRID, b=1000, exact_templates=True)
    p, q, n = (
        np.histogram2d(*each.T, [[-9, *edges, 9] for edges in GRID])[0] for each in (SIGNAL, BACKGROUND, OBSERVED)
    )
    with_signal, without = (stats.poisson.logpmf(n, s * p / p.sum() + 1000 * q / q.sum()).sum() for s in (20, 0))
    assert model.marginal_likelihood(OBSERVED).log_ratio(20) == pytest.approx(with_signal - without, abs=1e-3)


def test_columns_are_matched_by_name():
    thresholds = {"angle": GRID[1], "energy": GRID[0]}
    model = mi.BinnedModel(named(SIGNAL), named(BACKGROUND)[["angle", "energy"]], thresholds, b=B)
    observed = named(OBSERVED).assign(run=7)[["run", "angle", "energy"]]
    assert limit(model, observed) == pytest.approx(limit(mi.BinnedModel(SIGNAL, BACKGROUND, GRID, b=B), OBSERVED))
    assert "energy from 2, angle from 1.5" in model.binning.labels[-1]


def test_histograms_with_two_axes_agree_with_the_events():
    model = mi.HistogramModel(filled(SIGNAL, 1 / 20_000), filled(BACKGROUND, 0.02, order=(1, 0)))
    events = mi.BinnedModel(SIGNAL, mi.Sample(BACKGROUND, total=1000), GRID, b=mi.Relative(0))
    assert limit(model, filled(OBSERVED)) == pytest.approx(limit(events, OBSERVED), rel=0.01)
    assert limit(model, filled(OBSERVED).values()) == limit(model, filled(OBSERVED))
    with pytest.raises(ValueError, match="4 × 3 bins, but 3 × 4"):
        model.counts(filled(OBSERVED).values().T)


def test_thin_cells_join_their_neighbours():
    edges = [np.linspace(-3, 4, 15)] * 2
    signal, background = (np.histogram2d(*each.T, edges)[0] for each in (SIGNAL, BACKGROUND[:3000]))
    model = mi.HistogramModel(signal / 1000, mi.Histogram(background / 3, background / 9))
    assert model.effective_events.min() >= 5 - 1e-6
    regions = model.binning.index(np.arange(14 * 14)).reshape(14, 14)
    assert all(ndimage.label(regions == each)[1] == 1 for each in np.unique(regions))
    # The region that holds the most signal-like corner keeps to the signal's side of the plane.
    assert np.add.outer(*[edges[0][:-1] + 0.25] * 2)[regions == regions[-1, -1]].min() > 2


def test_variations_studies_and_pickling():
    background = mi.Sample(
        BACKGROUND, total=1000, variations={"scale": [mi.Sample(BACKGROUND + by) for by in (-0.03, 0.03)]}
    )
    model = pickle.loads(pickle.dumps(mi.BinnedModel(SIGNAL, background, b=mi.Relative(0.05))))
    assert "scale" in model.marginal_likelihood(OBSERVED).nuisances
    assert mi.check(model, OBSERVED).valid
    for source in (None, mi.Pool(SIGNAL, BACKGROUND)):
        study = mi.pseudo_experiments(model, s=100, size=8, source=source, progress=False)
        assert np.mean(study.peak()) == pytest.approx(100, abs=15)


def test_infinite_values_fall_in_the_end_cells():
    signal = np.vstack([SIGNAL, [[np.inf, 0], [1, -np.inf]]])
    assert mi.BinnedModel(signal, BACKGROUND).counts(np.vstack([OBSERVED, [[np.inf, np.inf]]])).sum() == 1001


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mi.BinnedModel(SIGNAL, BACKGROUND[:, 0]), "same variables"),
        (lambda: mi.BinnedModel(SIGNAL, BACKGROUND, [0, 1]), "a list for each"),
        (lambda: mi.BinnedModel(SIGNAL, BACKGROUND, GRID).counts(OBSERVED[:, 0]), "need 2 variables"),
        (lambda: mi.BinnedModel(SIGNAL, BACKGROUND, GRID).counts(OBSERVED + np.array([0, 50])), "Column 1"),
        (lambda: mi.Sample(np.ones((10, 5))), "at most 4"),
        (lambda: mi.Sample([[0.2, 0.8], [0.6, 0.4]]), "predict_proba"),
        (lambda: mi.optimize_cut(SIGNAL, BACKGROUND), "one score for each event"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
