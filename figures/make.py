"""Draw every figure in this folder again, and print the numbers that the captions quote.

    python figures/make.py [--scores FOLDER] [--output FOLDER]

The MiniBooNE figures need a folder of scores, described in README.md, and are skipped without it.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

import mixinfer as mi
from mixinfer.datasets import telescope
from mixinfer.plots.figures import drawn, save_figure
from mixinfer.plots.style import COLOURS, FIGURE_SIZE, axes, line_style

HERE = Path(__file__).resolve().parent
TWO_PANELS = (FIGURE_SIZE[0], 6.6)
Figures = Iterator[tuple[str, Figure]]


def miniboone(folder: Path) -> Figures:
    """The README's curves, and Neal's five figures."""
    signal, background, observed = (
        mi.read_columns(folder / f"scores_{name}.csv")["score"] for name in ("signal", "background", "observed")
    )
    priors = {"b": mi.Gamma(9960, 300), "efficiency": mi.LogNormal(1, 0.1)}
    models = {
        "One cut": mi.BinnedModel(signal, background, [0.98], **priors),
        "Bins": mi.BinnedModel(signal, background, **priors),
        "Unbinned": mi.UnbinnedModel(signal, background, **priors),
    }
    curves = {name: model.marginal_likelihood(observed) for name, model in models.items()}
    for name, curve in curves.items():
        print(f"{name}: {curve}")
    yield "curve", drawn(partial(mi.plot_curves, curves))

    experiment = mi.neal_experiment(signal, background, seed=0)
    print(experiment)
    for number in range(1, 6):
        figure = Figure(figsize=FIGURE_SIZE if number in (1, 5) else TWO_PANELS, layout="constrained")
        yield f"neal_{number}", experiment.plot(number, figure)


def hill() -> Figures:
    """The method of Hill et al. on the toy telescope."""
    train, test = telescope.simulate(60_000, seed=0), telescope.simulate(200_000, seed=1)
    classifier = mi.PenalizedLogit(random_state=0)
    classifier.fit_reweighted(train.features, train.w_signal, train.w_background)
    scores = {
        "Penalized logit": classifier.decision_function(test.features),
        "True ratio": telescope.true_logit(test.features),
        "Energy loss alone": test.features[:, telescope.FEATURES.index("energy_loss")],
        "Channels hit alone": test.features[:, telescope.FEATURES.index("n_channels")],
    }
    cuts = {
        name: mi.optimize_cut(mi.Sample(each, test.w_signal), mi.Sample(each, test.w_background), statistical_only=True)
        for name, each in scores.items()
    }
    for name, cut in cuts.items():
        print(f"{name}: MRF {cut.mrf:.3f} ± {cut.mrf_error:.3f} at a threshold of {cut.threshold:.3g}")

    best = cuts["Penalized logit"]
    figure = Figure(figsize=TWO_PANELS, layout="constrained")
    top, bottom = figure.subplots(2)
    best.plot(top).set_xlabel("Threshold on log(signal / background)")
    compare_cuts(cuts, bottom)
    yield "hill_mrf", figure

    near_cut = test.features[np.abs(scores["Penalized logit"] - best.threshold) < 0.5]
    through = np.median(near_cut, axis=0)
    print("The slice holds", dict(zip(telescope.FEATURES[2:], through[2:].round(2).tolist(), strict=True)))
    yield "hill_level_curves", drawn(partial(level_curves, classifier, best.threshold, through))


def compare_cuts(cuts: dict[str, mi.Cut], ax: Axes) -> None:
    """Each score's MRF against the signal that it keeps, which puts unlike scores on one axis."""
    ax = axes(ax)
    for index, (name, cut) in enumerate(cuts.items()):
        kept, passed = (each.efficiencies[cut.allowed][::5] for each in (cut.signal, cut.background))
        mrf = mi.average_upper_limit(passed * cut.background.total) / (kept * cut.signal.total)
        ax.plot(kept, mrf, label=name, **line_style(index))
    ax.set(xlabel="Share of signal that passes", ylabel="Model rejection factor (90% CL)")
    ax.set(xlim=(0.05, 0.75), ylim=(0.4, 1.2))
    ax.legend(frameon=False, loc="upper center")


def level_curves(classifier: mi.PenalizedLogit, threshold: float, through: np.ndarray, ax: Axes) -> None:
    """The fitted and the true logit over the first two features, with the others held as in `through`."""
    ax = axes(ax)
    x, y = np.meshgrid(np.geomspace(20, 200, 120), np.geomspace(1, 60, 120))
    features = np.tile(through, (x.size, 1))
    features[:, 0], features[:, 1] = x.ravel(), y.ravel()
    fitted, true = (f(features).reshape(x.shape) for f in (classifier.decision_function, telescope.true_logit))

    ax.set(xscale="log", yscale="log", xlabel="Channels hit", ylabel="Energy loss (arbitrary units)")
    for axis, ticks in ((ax.xaxis, [20, 30, 50, 100, 200]), (ax.yaxis, [2, 5, 10, 20, 50])):
        axis.set_ticks(ticks, [str(tick) for tick in ticks])
    ax.minorticks_off()
    levels = [-5, -3, -1, 1, 2]
    ax.contourf(x, y, fitted, [threshold, np.inf], colors=["0.88"])
    lines = ax.contour(x, y, fitted, levels, colors=COLOURS[0], linestyles="-", linewidths=1.8)
    ax.contour(x, y, true, levels, colors=COLOURS[1], linestyles="--", linewidths=1.8)
    ax.clabel(lines, colors="black")
    handles = [
        Line2D([], [], label="Penalized logit", **line_style(0)),
        Line2D([], [], label="True ratio", **line_style(1)),
        Patch(color="0.88", label="Passes the best cut"),
    ]
    ax.legend(handles=handles, frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def save_small(figure: Figure, path: Path) -> None:
    """A palette makes the file about a third of the size."""
    save_figure(figure, path, overwrite=True)
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--output", type=Path, default=HERE)
    arguments = parser.parse_args()

    groups = [hill()]
    if arguments.scores:
        groups.append(miniboone(arguments.scores))
    else:
        print("Skipping the MiniBooNE figures. Give the folder of their scores with --scores.")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for group in groups:
        for name, figure in group:
            save_small(figure, arguments.output / f"{name}.png")


if __name__ == "__main__":
    main()
