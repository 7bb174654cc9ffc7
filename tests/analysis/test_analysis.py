"""The chain from features to limits."""

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from analysis_tools import figures, refusal, run, toy_features, toy_scores
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import mixinfer as mi
from mixinfer.analysis.chain import analyze
from mixinfer.analysis.events import Events
from mixinfer.analysis.scorer import Scorer
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.cuts import optimize_cut

QUICK = {"features": ["x", "y"], "classifier": LogisticRegression(), "model": "bins"}


@pytest.fixture
def toy():
    rng = np.random.default_rng(0)
    return toy_features(3000, 2, rng), toy_features(6000, 0, rng), toy_features(1000, 0, rng)


def mean(sample):
    return np.average(sample.scores, weights=sample.weights)


def test_the_chain_reaches_the_known_best_cut(toy):
    signal, background = Events(toy[0], total=20), Events(toy[1], total=1000)
    result = analyze(signal, background, toy[2], features=["x", "y"], flux=1e-6)
    x = np.linspace(1, 3, 21)
    best = np.min(mi.average_upper_limit(1000 * stats.norm.sf(x)) / (20 * stats.norm.sf(x - 2)))
    assert result.mrf == pytest.approx(best, rel=0.1)
    passed = np.sum(result.observed >= result.cut.threshold)
    known = 1e-6 * mi.feldman_cousins(passed, result.cut.n_background)[1] / result.cut.n_signal
    assert known < result.flux_limit < 1.1 * known  # the simulation's error adds a little
    assert list(result.curves) == ["cut", "bins", "unbinned"]
    assert "PenalizedLogit on 2 features, cross-fitted in 3 folds" in result.summary()


@pytest.mark.parametrize("split", [{"folds": 2}, {"folds": 5}, {"holdout": 0.5}])
def test_observed_scores_follow_the_held_out_simulation(split):
    """A tree that memorizes its events scores 0 or 1; an average over folds would give values between."""
    rng = np.random.default_rng(1)
    tables = toy_features(6000, 1, rng), toy_features(6000, 0, rng), toy_features(6000, 0, rng)
    result = analyze(*tables, **QUICK | split | {"classifier": DecisionTreeClassifier()})
    assert set(result.observed) == {0, 1}
    assert result.observed.mean() == pytest.approx(mean(result.samples["background"]), abs=0.035)
    assert result.observed.mean() > 0.3


def test_a_row_with_two_weights_stays_whole_in_any_order():
    """Were its twin in the training, a tree would know a row's weights, which the features do not tell."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame(toy_features(6000, 0, rng) | {"w_s": rng.random(6000), "w_b": rng.random(6000)})
    pair = Events(table, "w_s"), Events(table.sample(frac=1, random_state=0), "w_b")
    result = analyze(*pair, table[["x", "y"]], **QUICK | {"classifier": DecisionTreeClassifier()})
    signal, background = result.samples.values()
    np.testing.assert_array_equal(np.sort(signal.scores), np.sort(background.scores))
    assert mean(signal) == pytest.approx(mean(background), abs=0.01)


def test_a_split_keeps_totals_and_variations(toy):
    weights = np.random.default_rng(3).lognormal(size=6000)
    shifted = [Events(toy[1] | {"x": toy[1]["x"] + step}, weights * (1 + step)) for step in (-0.1, 0.1)]
    variations = {"scale": tuple(shifted), "rate": ("w_low", weights * 1.3), "luminosity": 0.02}
    background = Events(toy[1] | {"w_low": weights * 0.8}, weights, total=900, variations=variations)
    samples = analyze(Events(toy[0], total=20), background, toy[2], holdout=0.3, **QUICK).samples
    assert len(samples["background"]) == pytest.approx(1800, rel=0.1)
    assert [each.weights.sum() for each in samples.values()] == pytest.approx([20, 900])
    varied = samples["background"].variations
    assert [side.total for side in (*varied["scale"], *varied["rate"])] == pytest.approx([810, 990, 720, 1170])
    moves = varied["scale"][1].scores - samples["background"].scores  # the same events, by the same classifier
    assert moves == pytest.approx(moves[0])
    assert moves[0] > 0.1


def test_features_of_few_values_are_still_learned():
    rng = np.random.default_rng(4)
    tables = [{"hits": rng.binomial(3, p, 4000)} for p in (0.7, 0.3, 0.3)]
    result = analyze(*tables, **QUICK | {"features": "hits", "classifier": DecisionTreeClassifier()})
    signal, background = stats.binom.pmf(tables[2]["hits"], 3, [[0.7], [0.3]])
    assert result.observed == pytest.approx(signal / (signal + background), abs=0.04)


@pytest.mark.parametrize(
    "classifier",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        LinearDiscriminantAnalysis(),  # takes no weights
        KNeighborsClassifier(100),
        "logistic_regression",
    ],
)
def test_any_classifier_learns_from_the_weights(classifier):
    table = toy_features(4000, 0, np.random.default_rng(5))
    pair = Events(table, np.exp(table["x"]), total=1e-3), Events(table, total=4000)
    result = analyze(*pair, table, **QUICK | {"classifier": classifier})
    assert mean(result.samples["signal"]) > mean(result.samples["background"])
    assert stats.spearmanr(result.observed, table["x"]).statistic > 0.8


def test_the_seed_decides_the_result(toy):
    def scores(seed, tables=toy):
        return analyze(*tables, **QUICK | {"classifier": ExtraTreeClassifier(max_depth=4)}, seed=seed).observed

    np.testing.assert_array_equal(scores(1), scores(1))
    assert not np.array_equal(scores(1), scores(2))
    backwards = [{name: values[::-1] for name, values in table.items()} for table in toy]
    np.testing.assert_allclose(scores(1, backwards)[::-1], scores(1))


def test_every_kind_of_table_gives_the_same_result(toy):
    expected = analyze(*toy, **QUICK).curve.peak
    for convert in (pd.DataFrame, pl.DataFrame, pa.table, ak.zip, lambda t: pd.DataFrame(t).to_records()):
        assert analyze(*map(convert, toy), **QUICK).curve.peak == expected
    matrices = [np.column_stack(list(table.values())) for table in toy]
    assert analyze(*matrices, **QUICK | {"features": None}).curve.peak == expected


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("lumi", None, "is a weight"),
        ("genWeight", lambda table, label: table["y"], "looks like a weight"),
        ("Label", lambda table, label: table["y"], "looks like a label"),
        ("true_energy", lambda table, label: table["y"], "the simulation's truth"),
        ("EventId", lambda table, label: table["y"], "an event's number"),
        ("__index_level_0__", lambda table, label: table["y"], "a table's index"),
        ("column0", lambda table, label: table["y"], "a table's index"),
        ("W_signal", lambda table, label: table["y"], "looks like a weight"),
        ("a", lambda table, label: 3 * table["lumi"], "proportional to the signal's weights"),
        ("b", lambda table, label: 0 * table["y"] + label, "is a label"),
        ("c", lambda table, label: np.arange(len(table["y"])), "a different whole number in each row"),
    ],
)
def test_leaking_features_are_refused(toy, name, make, message):
    samples = []
    for label, table in zip((1, 0), toy, strict=False):
        table["lumi"] = np.exp(table["y"])
        samples.append(Events(table | ({name: make(table, label)} if make else {}), "lumi"))
    with pytest.raises(ValueError, match=f"The feature '{name}' .*{message}"):
        analyze(*samples, features=["x", name])


@pytest.mark.parametrize("name", ["W_mass", "W_pt", "w_mT", "W_eta_reco"])
def test_a_w_boson_is_no_weight(toy, name):
    result = analyze(*({name: table["x"]} for table in toy), **QUICK | {"features": "*"})
    assert (result.scorer.features, result.samples["signal"].total) == ((name,), None)


def test_a_guess_can_be_overruled(toy):
    tables = [{"true_north": table["x"]} for table in toy]
    result = analyze(*tables, **QUICK | {"features": "true_*"}, observable=["true_north"])
    assert result.scorer.features == ("true_north",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": None}, "Name the features"),
        ({"features": ["x", "yy"]}, "Did you mean 'y'"),
        ({"folds": 1}, "folds must be from 2 to 20"),
        ({"folds": 3, "holdout": 0.5}, "not both"),
        ({"parameter": "mu"}, "mu needs the expected number of signal"),
        ({"b": mi.Relative(0.1)}, "expected number of background"),
        ({"observed": {"x": [1.0]}}, "In the observed events: Unknown column 'y'"),
        ({"observed": {"x": [1.0], "y": [np.nan]}}, "Column 'y' is NaN"),
        ({"observed": None}, "Without observed events"),
        ({"classifier": "os.system"}, "Unknown classifier"),
    ],
)
def test_bad_requests_are_refused_before_training(toy, options, message):
    untrainable = {"classifier": LogisticRegression(C=-1), "observed": toy[2]}
    with pytest.raises(ValueError, match=message):
        analyze(*toy[:2], **QUICK | untrainable | options)


def test_blind_results_match_experiments_drawn_by_hand():
    scores = toy_scores()
    samples = mi.Sample(scores["signal"], total=10), mi.Sample(scores["background"], total=2000)
    result = analyze(*samples, cut=2.0, b=2000, exact_templates=True, experiments=2000)
    p, q = (np.mean(scores[name] >= 2) for name in ("signal", "background"))
    s = np.linspace(0, 200, 2001)
    counts = np.random.default_rng(0).poisson(2000 * np.array([q, 1 - q]), (500, 2)).T[..., None]
    log_l = stats.poisson.logpmf(counts, [[2000 * q + s * p], [2000 * (1 - q) + s * (1 - p)]]).sum(axis=0)
    cumulative = np.exp(log_l).cumsum(axis=1)
    limits = s[(cumulative < 0.9 * cumulative[:, -1:]).sum(axis=1)]
    assert result.blind
    assert result.to_dict()["upper_limit"] == pytest.approx(np.median(limits), rel=0.06)
    assert result.curve.peak == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("flux", [None, 1e-6])
def test_no_flux_limit_rests_on_a_total_that_the_data_contradict(flux):
    signal, background, observed = toy_scores().values()
    with pytest.warns(RuntimeWarning, match="observed events fail the cut, where 49.. are expected"):
        result = analyze(
            mi.Sample(signal, total=10), mi.Sample(background, total=5000), observed, model="cut", flux=flux
        )
    assert (result.flux_limit, result.valid, result.curve.findings[-1].kind) == (None, flux is None, "total")
    assert "the cut: the flux" not in result.summary()


def test_no_flux_limit_rests_on_a_free_background():
    signal, background, observed = toy_scores().values()
    given = mi.Sample(signal, total=10), mi.Sample(background, total=500), observed
    assert analyze(*given, model="cut", b=mi.Free()).flux_limit is None
    with pytest.raises(ValueError, match="b leaves it free"):
        analyze(*given, b=mi.Free(), flux=1e-6)


def test_the_flux_limit_allows_for_each_prior_unless_told_not_to():
    rng = np.random.default_rng(0)
    signal, background = (mi.Sample(rng.random(100_000) < 2, total=total) for total in (10, 100))
    halves = dict.fromkeys("ab", mi.Sample(background.scores, total=50))

    def limit(background=background, **options):
        return analyze(signal, background, np.ones(100), thresholds=[], flux=1, **options).flux_limit

    uncertain = {"b": mi.Relative(0.1), "efficiency": mi.LogNormal(1, 0.2)}
    assert limit(**uncertain, statistical_only=True) == pytest.approx(mi.feldman_cousins(100, 100)[1] / 10, rel=1e-3)
    assert limit(**uncertain) > 1.05 * limit(b=mi.Relative(0.1))
    for each in (limit(b=mi.Relative(0.1)), limit(halves, b={"a": mi.Relative(0.2), "b": mi.Relative(0)})):
        assert each == pytest.approx(mi.feldman_cousins(200, 200)[1] / 10, rel=2e-3)
    assert limit(b=mi.Relative(1.2)) == pytest.approx(mi.feldman_cousins(14_500, 14_500)[1] / 10, rel=2e-3)


def test_the_cut_follows_the_prior_on_b():
    scores = toy_scores()
    signal, halves = mi.Sample(scores["signal"], total=10), np.split(scores["background"], 2)
    backgrounds = {"first": mi.Sample(halves[0], total=1), "second": mi.Sample(halves[1], total=1)}
    cut = analyze(signal, backgrounds, scores["observed"], model="cut", b=mi.Gamma(500, 50)).cut
    expected = optimize_cut(signal, mi.Sample(scores["background"], total=500), b_uncertainty=0.1)
    assert (cut.threshold, cut.mrf) == pytest.approx((expected.threshold, expected.mrf))


def test_a_saved_scorer_gives_the_same_scores(toy, tmp_path):
    network = BayesianMLP(hidden=3, chains=1, iterations=10, draws=4, subset_size=256)
    result = analyze(*toy, **QUICK | {"classifier": network}, folds=2)
    result.scorer.write(tmp_path / "classifier")
    np.testing.assert_array_equal(Scorer.load(tmp_path / "classifier")(toy[2]), result.observed)
    assert np.corrcoef(result.observed, toy[2]["x"])[0, 1] > 0.8


def test_the_demo_runs_twice_without_overwriting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixinfer-demo.png").write_text("from an earlier run")
    result = figures("demo")
    assert (tmp_path / "mixinfer-demo.png").read_text() == "from an earlier run"
    assert (tmp_path / "mixinfer-demo-2.png").read_bytes().startswith(b"\x89PNG")
    assert list(result["curves"]) == ["cut", "bins", "unbinned"]
    for curve in result["curves"].values():
        assert curve["support_interval"][0] < 0.5 < curve["support_interval"][1] < 2
    assert 0.4 < result["mrf"] < 0.7


def higgsml(shared):
    folder = shared / "data" / "higgsml"
    return (
        f"analyze --signal {folder}/signal.csv --background {folder}/background.csv --weight KaggleWeight "
        "--signal-total 692 --background-total 411000"
    )


def test_higgsml_with_every_column_is_refused(shared):
    assert "'EventId' looks like an event's number" in refusal(f"{higgsml(shared)} --features '*'")
    assert "'Weight' looks like a weight" in refusal(f"{higgsml(shared)} --features 'DER_*,Weight'")


@pytest.mark.slow
def test_higgsml_runs_blind_as_one_command(shared):
    result = figures(f"{higgsml(shared)} --features 'DER_*,PRI_*' --parameter mu --experiments 100")
    assert len(result["classifier"]["features"]) == 30
    # The challenge's winners reached s/√b = 3.8 with 25 times the events; a leak would give far more.
    assert 2.5 < result["cut"]["n_signal"] / np.sqrt(result["cut"]["n_background"]) < 4
    # Both count the simulation's error. Feldman and Cousins' average limit is a little above the median credible one.
    assert 1 < result["mrf"] / result["curves"]["cut"]["upper_limit"] < 1.2


@pytest.mark.slow
def test_pingu_runs_blind_as_one_command(shared):
    path = shared / "data" / "pingu" / "events.parquet"
    command = f"analyze --signal {path} --background {path} --signal-weight w_signal --background-weight w_background"
    result = figures(f"{command} --features 'reco_*' --parameter mu --experiments 100")
    events = pd.read_parquet(path)
    by_energy = optimize_cut(*(mi.Sample(events.reco_energy, events[w]) for w in ("w_signal", "w_background")))
    assert 0.8 * by_energy.mrf < result["mrf"] < 1.02 * by_energy.mrf
    assert result["totals"] == pytest.approx({"signal": 100, "background": 10_000})
    assert "'true_energy' looks like the simulation's truth" in refusal(f"{command} --features '*_energy'")


def test_two_trees_of_one_root_file(shared):
    path = shared / "data" / "formats" / "tmva_class_example.root"
    command = f"analyze --signal {path} --background {path} --features 'var*' --classifier LogisticRegression"
    assert "'TreeS', 'TreeB'" in refusal(command)
    printed = run(
        f"{command} --signal-tree TreeS --background-tree TreeB --signal-total 20 --model cut --experiments 20"
    )
    assert "Model rejection factor" in printed.stdout
