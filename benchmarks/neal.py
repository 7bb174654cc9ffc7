"""Neal's comparison of one cut with ten bins, and the measurements behind docs/neal-questions.md.

    python benchmarks/neal.py [SECTION ...]

With no section, all run. Those on MiniBooNE read ../shared/data/miniboone, and are skipped without it.
"""

import math
from collections import defaultdict

import numpy as np
from scipy import stats
from scipy.special import logit
from studies import MINIBOONE, PRIORS, SIGNAL, B, miniboone_scores, run_sections

import mixinfer as mi
from mixinfer.classifiers.bayesian import BayesianMLP
from mixinfer.cuts.search import optimize_cut
from mixinfer.datasets.miniboone import load_miniboone
from mixinfer.studies.estimates import mean_of
from mixinfer.studies.experiments import compare_models
from mixinfer.studies.information import information_kept
from mixinfer.studies.neal import THRESHOLDS, TYPE_ONE, neal_experiment
from mixinfer.studies.power import error_rates


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(scores):
    best = optimize_cut(*map(mi.Sample, scores), criterion="s/sqrt(b)").threshold
    cases = {
        "as in the notes": {},
        "10,000 experiments": {"size": 10_000},
        f"10,000, with the best cut, {best:.4f}": {"size": 10_000, "cut": best},
        "10,000, with replacement": {"size": 10_000, "replace": True},
        "10,000, b ± 3% and efficiency ± 10%": {"size": 10_000, **PRIORS},
    }
    for name, options in cases.items():
        print(f"{name}: {neal_experiment(*scores, progress=False, **options)}", flush=True)


def xgboost():
    compare(miniboone_scores())


def network():
    """Neal's architecture, fitted to the 60,000 training events."""
    train, (X, is_signal) = (load_miniboone(MINIBOONE / f"{part}.parquet") for part in ("train", "test"))
    model = BayesianMLP(chains=2, n_jobs=1, progress=False, random_state=0).fit(*train)
    scores = model.predict_proba(X)[:, 1]
    print(f"error rate {np.mean((scores > 0.5) != is_signal):.2%}")
    compare((scores[is_signal], scores[~is_signal]))


def bins():
    """Question 2: the information lost by the best K bins, beside its limit C/K²."""
    s, b, x = 20, 1000, np.linspace(-7, 9, 400_001)
    signal, background = s * stats.norm.pdf(x, 2), b * stats.norm.pdf(x)
    r = signal / background
    whole = np.trapezoid(background * ((1 + r) * np.log1p(r) - r), x)
    constant = np.trapezoid(np.cbrt(background * np.gradient(r, x) ** 2 / (1 + r)), x) ** 3 / 24
    toy = information_kept(mi.Sample(x, signal, total=s), mi.Sample(x, background, total=b), max_bins=30)
    print(f"all information {whole:.3f}, C {constant / whole:.3f} of it")
    row("Bins", "Lost", "C/K²")
    for count in (2, 3, 5, 10, 20, 30):
        row(count, f"{1 - toy.table['in_sample'][count] / whole:.2%}", f"{constant / whole / count**2:.2%}")
    print(information_kept(*miniboone_scores(), s=SIGNAL, b=B).table.loc[[2, 3, 5, 10, 20]].round(2))


def finite_simulation():
    """Questions 3 and 4: models built from 40 fresh simulations meet data from the true densities."""
    s, prior, rng = 20, {"b": mi.Gamma(1000, 30)}, np.random.default_rng(0)
    known = mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(), **prior)
    for events, width in ((300, 1), (3000, 1), (30_000, 1), (30_000, 1.05)):
        source = mi.UnbinnedModel.from_densities(stats.norm(2), stats.norm(0, width), **prior)
        results = defaultdict(list)
        for seed in range(40):
            samples = rng.normal(2, 1, events), rng.normal(0, 1, events)
            edges = {count: np.quantile(samples[0], np.arange(1, count) / count) for count in (2, 5, 10, 30)}
            edges[2] = min(edges[2][0], np.sort(samples[1])[-5])  # a cut must keep five background events
            models = {f"{count} bins": mi.BinnedModel(*samples, each, **prior) for count, each in edges.items()}
            models |= {
                "30 bins, taken as exact": mi.BinnedModel(*samples, edges[30], exact_templates=True, **prior),
                "Default bins": mi.BinnedModel(*samples, **prior),
                "Unbinned": mi.UnbinnedModel(*samples, **prior),
                "True ratio": known,
            }
            null, alternative = (
                compare_models(models, s=truth, size=30, source=source, seed=seed, progress=False) for truth in (0, s)
            )
            for name in models:
                ratios = [each[name].log_ratio(s) for each in (null, alternative)]
                results[name].append([*ratios, null[name].log_ratio_peak_to_zero(), alternative[name].upper_limit()])
        print(f"\n{events} simulated events of each class; true background width {width}")
        row("Model", "Type II error at 5%", "False peaks", "Coverage")
        for name, found in results.items():
            under_null, under_alternative, evidence, limits = np.swapaxes(found, 0, 1)
            threshold = np.quantile(under_null, 0.95, method="inverted_cdf")
            # Experiments that share a simulation are not independent, so the intervals go by simulation.
            shares = (under_alternative <= threshold, evidence > math.log(8), limits >= s)
            estimates = [mean_of(each.mean(axis=1)) for each in shares]
            row(
                name,
                *(f"{100 * each.value:.1f} ± {100 * (each.high - each.value):.1f}" for each in estimates),
            )


def nuisances():
    """Question 5: ten bins against one cut on MiniBooNE, as more and more is uncertain."""
    signal, background = miniboone_scores()
    # A smooth tilt in the logit, which moves the background above the cut by about a fifth.
    tilt = 1.2 ** np.clip(logit(background.clip(1e-9, 1 - 1e-9)) / logit(0.99), 0, None)
    tilted = mi.Sample(background, total=B, variations={"tilt": (1 / tilt, tilt)})
    wide = {"b": mi.Gamma(B, B / 10), "efficiency": mi.LogNormal(1, 0.2)}
    cases = {
        "Nothing": (background, {"b": B}, True),
        "b ± 3%, ε ± 10%": (background, PRIORS, True),
        "b ± 10%, ε ± 20%": (background, wide, True),
        "b ± 3%, ε ± 10%, finite simulation": (background, PRIORS, False),
        "The same, and a tilt of ± 20%": (tilted, PRIORS, False),
    }
    row(
        "Uncertain",
        "Gain with signal",
        "Gain without",
        "Type I",
        "Type II, cut",
        "Type II, bins",
        "Limit, bins over cut",
    )
    for name, (sample, priors, exact) in cases.items():
        models = {
            key: mi.BinnedModel(signal, sample, edges, exact_templates=exact, **priors)
            for key, edges in (("bins", THRESHOLDS), ("cut", THRESHOLDS[-1]))
        }
        null, alternative = (compare_models(models, s=truth, size=4000, progress=False) for truth in (0, SIGNAL))
        gains = [each.gain(SIGNAL, baseline="cut")["bins"] for each in (alternative, null)]
        cut, ten = (error_rates(null[key], alternative[key], TYPE_ONE) for key in ("cut", "bins"))
        row(
            name,
            *gains,
            f"{cut.type_one.value:.4f}",
            cut.type_two,
            ten.type_two,
            null.limit_ratio(baseline="cut")["bins"],
        )


if __name__ == "__main__":
    run_sections([xgboost, network, bins, finite_simulation, nuisances])
