import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from uproot.writing import identify

import mixinfer as mi

NAMES = ["ee", "em", "mm"]
SIGNAL, BACKGROUND, COUNTS = np.array([[1.0, 3, 8], [100, 30, 10], [104, 27, 11]])


def filled(axis, values, variances=None):
    storage = hist.storage.Double() if variances is None else hist.storage.Weight()
    histogram = hist.Hist(axis, storage=storage)
    histogram[...] = values if variances is None else np.column_stack([values, variances])
    return histogram


def named(values, order, variances=None, **options):
    axis = hist.axis.StrCategory([NAMES[each] for each in order], **options)
    return filled(axis, values[order], None if variances is None else variances[order])


def limit(signal, background, observed):
    return mi.HistogramModel(signal, background).marginal_likelihood(observed).upper_limit()


def through_root(histogram, folder):
    with uproot.recreate(folder / "h.root") as file:
        file["h"] = histogram
    with uproot.open(folder / "h.root") as file:
        return file["h"]


def th1(values, labels=None, bins=None):
    """A TH1D without Sumw2, whose `labels` were set for the `bins` in that order."""
    if labels:
        labels = identify.to_THashList([identify.to_TObjString(each) for each in labels])
        for label, number in zip(labels, bins, strict=True):
            label._bases[0]._members["@fUniqueID"] = number
    axis = identify.to_TAxis("xaxis", "", len(values), 0, len(values), fLabels=labels)
    return identify.to_TH1x("h", "", np.pad(values, 1), 0, 0, 0, 0, 0, None, axis)


@pytest.mark.parametrize("seed", range(5))
def test_categories_match_by_name(seed):
    rng, sides, spread = (
        np.random.default_rng(seed),
        BACKGROUND * [[1, 0.9, 0.7], [1, 1.1, 1.4]],
        np.array([0, 0.1, 0.2]),
    )
    plain = mi.Histogram(BACKGROUND, BACKGROUND / 9, variations={"x": sides, "y": mi.PerBin(spread)})
    own = rng.permutation(3)
    variations = {"x": (named(sides[0], rng.permutation(3)), sides[1][own]), "y": mi.PerBin(spread[own])}
    background = mi.Histogram(named(BACKGROUND, own, BACKGROUND / 9), variations=variations)
    signal, observed = named(SIGNAL, rng.permutation(3), 0 * SIGNAL), named(COUNTS, rng.permutation(3))
    assert limit(signal, background, observed) == pytest.approx(limit(SIGNAL, plain, COUNTS), rel=3e-3)


def test_roots_labels_match_by_name(tmp_path):
    model = mi.HistogramModel(SIGNAL, named(BACKGROUND, [0, 1, 2]))
    assert model.binning.labels == tuple(NAMES)
    set_backwards, extended = th1(COUNTS, NAMES[::-1], [3, 2, 1]), th1([11.0, 27, 104, 0], NAMES[::-1], [1, 2, 3])
    for observed in (through_root(named(COUNTS, [2, 0, 1]), tmp_path), set_backwards, extended):
        assert model.counts(observed).tolist() == COUNTS.tolist()


def test_only_a_growing_axis_may_lack_a_category():
    model = mi.HistogramModel(named(SIGNAL, [2], growth=True), named(BACKGROUND, [0, 1, 2]))
    assert model.counts(named(COUNTS, [1, 0], growth=True)).tolist() == [104, 27, 0]
    assert model.totals()["signal"] == 8
    misspelt = filled(hist.axis.StrCategory(["ee", "em", "MM"], growth=True), COUNTS)
    for observed in (named(COUNTS, [1, 0]), misspelt):
        with pytest.raises(ValueError, match="the same categories"):
            model.counts(observed)
    with pytest.raises(ValueError, match="have edges"):
        model.counts(filled(hist.axis.Regular(3, 0, 3), COUNTS))


def test_the_other_bin_joins_no_category():
    with pytest.raises(ValueError, match="2 events in its 'other' bin"):
        mi.Histogram(hist.Hist.new.StrCat(NAMES).Double().fill([*NAMES, "tt", "tt"]))


@pytest.mark.parametrize("start", [0, 59_000])
def test_other_edges_are_refused_everywhere(start):
    first, second = (filled(hist.axis.Variable(start + np.array([0, x, 0.02, 0.03])), COUNTS) for x in (0.01, 0.012))
    for call in (
        lambda: mi.HistogramModel(second, first),
        lambda: mi.HistogramModel(SIGNAL, mi.Histogram(first, variations={"x": (first, second)})),
        lambda: mi.HistogramModel(first, mi.Histogram(COUNTS, variations={"x": (second, second)})),
        lambda: mi.HistogramModel(SIGNAL, first).counts(second),
    ):
        with pytest.raises(ValueError, match=r"bin edges of .* differ"):
            call()


@pytest.mark.parametrize("edges", [[-0.1, 1e-17, 0.1, 0.7], np.float32([-0.1, 0, 0.1, 0.7])])
def test_edges_are_compared_to_rounding(edges):
    model = mi.HistogramModel(SIGNAL, filled(hist.axis.Variable([-0.1, 0, 0.1, 0.7]), BACKGROUND))
    assert model.counts(filled(hist.axis.Variable(edges), COUNTS)).tolist() == COUNTS.tolist()


def test_contents_without_variances_must_be_counts():
    assert mi.Histogram(th1(BACKGROUND)).variances.tolist() == BACKGROUND.tolist()
    for scaled in (th1(BACKGROUND / 7), th1(BACKGROUND / 7).to_hist(), th1(np.array([5.0, -1, 3]))):
        with pytest.raises(ValueError, match="kept no variances"):
            mi.Histogram(scaled)
    assert mi.Histogram(th1(BACKGROUND / 7), SIGNAL).variances.tolist() == SIGNAL.tolist()


def test_observed_events_have_no_weights(tmp_path):
    model, axis = mi.HistogramModel(SIGNAL, BACKGROUND), hist.axis.Regular(3, 0, 3)
    doubled = filled(axis, 2 * COUNTS, 4 * COUNTS)
    for observed in (doubled, through_root(doubled, tmp_path), th1(COUNTS / 7), hist.Hist(axis).fill([1], weight=2)):
        with pytest.raises(ValueError, match="counts once"):
            model.counts(observed)
    for observed in (filled(axis, COUNTS, COUNTS), filled(axis, COUNTS, 0 * COUNTS), th1(COUNTS)):
        assert model.counts(observed).tolist() == COUNTS.tolist()


@pytest.mark.parametrize("storage", [hist.storage.Mean(), hist.storage.WeightedMean(), "TProfile"])
def test_means_are_refused_everywhere(storage):
    if storage == "TProfile":
        axis, ones = identify.to_TAxis("xaxis", "", 3, 0, 3), np.ones(5)
        means = identify.to_TProfile("p", "", ones, 3, 3, 3, 0, 0, 0, 0, ones, ones, ones, axis)
    else:
        means = hist.Hist(hist.axis.Regular(3, 0, 3), storage=storage).fill([0, 1, 2], sample=[5, 6, 7])
    for call in (
        lambda: mi.HistogramModel(means, BACKGROUND),
        lambda: mi.Histogram(BACKGROUND, variations={"x": (means, means)}),
        lambda: mi.HistogramModel(SIGNAL, BACKGROUND).counts(means),
    ):
        with pytest.raises(ValueError, match="holds the mean"):
            call()


@pytest.mark.parametrize("seed", range(3))
def test_reordered_bins_leave_the_limit(seed):
    rng = np.random.default_rng(seed)
    signal, background = rng.uniform(0, 5, 8), rng.uniform(10, 200, 8)
    counts = rng.poisson(background)
    first, second = (
        limit(signal[order], mi.Histogram(background[order], background[order] / 3), counts[order])
        for order in (np.arange(8), rng.permutation(8))
    )
    assert first == pytest.approx(second, rel=3e-3)


def test_a_series_is_matched_by_its_labels():
    def labelled(values, order):
        return pd.Series(values, NAMES).iloc[order]

    right, tally = limit(SIGNAL, BACKGROUND, COUNTS), pd.Series(np.repeat(NAMES, [4, 27, 11])).value_counts()
    assert limit(labelled(SIGNAL, [0, 1, 2]), labelled(BACKGROUND, [2, 0, 1]), labelled(COUNTS, [1, 2, 0])) == right
    assert limit(named(SIGNAL, [0, 1, 2]), BACKGROUND, labelled(COUNTS, [2, 1, 0])) == limit(
        named(SIGNAL, [0, 1, 2]), BACKGROUND, COUNTS
    )
    model = mi.HistogramModel(named(SIGNAL, [0, 1, 2]), BACKGROUND)
    assert model.counts(tally).tolist() == [4, 27, 11]
    assert model.counts(tally.drop("em")).tolist() == [4, 0, 11]
    assert model.counts(labelled(COUNTS + 0.5, [2, 1, 0])).tolist() == (COUNTS + 0.5).tolist()
    varied = mi.Histogram(labelled(BACKGROUND, [0, 1, 2]), labelled(SIGNAL, [2, 0, 1]))
    assert varied.variances.tolist() == SIGNAL.tolist()
    with pytest.raises(ValueError, match="bins have no names"):
        limit(SIGNAL, BACKGROUND, tally)
    with pytest.raises(ValueError, match="categories"):
        model.counts(labelled(COUNTS, [0, 1]))


def test_value_counts_of_numbers_must_be_in_order():
    events = pd.Series(np.repeat([2, 3, 4], [4, 27, 11]))
    for tally in (events.value_counts(), pd.cut(events, [1, 2, 3, 4]).value_counts()):
        assert mi.HistogramModel(SIGNAL, BACKGROUND).counts(tally.sort_index()).tolist() == [4, 27, 11]
        with pytest.raises(ValueError, match="out of order"):
            limit(SIGNAL, BACKGROUND, tally)
    model = mi.HistogramModel(filled(hist.axis.IntCategory([4, 2, 3]), SIGNAL), BACKGROUND)
    assert model.counts(events.value_counts().sort_index()).tolist() == [11, 4, 27]
    assert model.counts(pd.DataFrame({"count": [4, 27, 11]})["count"]).tolist() == [4, 27, 11]


def test_a_series_with_two_levels_of_labels_is_matched_by_them():
    index = pd.MultiIndex.from_tuples([("ee", 1), ("ee", 2), ("mm", 1)])
    signal, background, counts = (pd.Series(each, index) for each in (SIGNAL, BACKGROUND, COUNTS))
    assert limit(signal, background.iloc[::-1], counts.iloc[[1, 2, 0]]) == limit(SIGNAL, BACKGROUND, COUNTS)


def test_shares_from_value_counts_must_be_in_order():
    shares = pd.Series(np.repeat([2, 3, 4], [1, 3, 8])).value_counts(normalize=True)
    assert limit(12 * shares.sort_index(), BACKGROUND, COUNTS) == pytest.approx(limit(SIGNAL, BACKGROUND, COUNTS))
    with pytest.raises(ValueError, match="out of order"):
        limit(12 * shares, BACKGROUND, COUNTS)


def test_a_per_bin_series_is_matched_by_its_labels():
    def with_errors(relative):
        background = mi.Histogram(pd.Series(BACKGROUND, NAMES), variations={"fakes": mi.PerBin(relative)})
        return limit(SIGNAL, background, COUNTS)

    errors = pd.Series([0.01, 0.05, 0.9], NAMES)
    assert with_errors(errors.iloc[::-1]) == with_errors(errors.to_numpy())


def test_names_beside_edges_are_refused_with_a_remedy():
    edged = filled(hist.axis.Regular(3, 0, 3), COUNTS)
    for signal, counts in ((edged, pd.Series(COUNTS, NAMES)), (pd.Series(SIGNAL, NAMES), edged)):
        with pytest.raises(ValueError, match="to_numpy"):
            limit(signal, BACKGROUND, counts)
