"""The jobs of scaling_jobs.py for whole searches: invented workspaces, datacards, scans, surfaces and reports."""

import io
import json
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scaling_jobs import COMMANDS, MODEL, PRIORS, PYTHON, SIMULATED, columns, files, fresh, histograms, job, scores
from scipy import stats

import mixinfer as mi

BINS, BACKGROUNDS = 5, ("top", "boson", "fakes")
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "collider"


def signal_sample(channels, mass):
    yields = 12 / channels**0.5 * (300 / mass) ** 2 * stats.binom.pmf(np.arange(BINS), BINS - 1, mass / (mass + 200))
    return {"name": "signal", "data": yields.tolist(), "modifiers": [modifier("mu", "normfactor")]}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(channels=4, systematics=30, mass=300):
    """Three backgrounds with their finite simulation. Each systematic moves half of the samples, by 15% together."""
    rng, made, observed = np.random.default_rng(90), [], []
    for channel in (f"region{n}" for n in range(channels)):
        samples = []
        for name in BACKGROUNDS:
            yields = rng.uniform(30, 200) * np.exp(-rng.uniform(0.6, 1.1) * np.arange(BINS))
            modifiers = [modifier(f"stat_{channel}", "staterror", np.sqrt(yields / 10).tolist())]
            modifiers += [modifier("top_rate", "normfactor")] * (name == "top")
            for n in np.flatnonzero(rng.random(systematics) < 0.5):
                up, skew = rng.normal(0, 0.2 / systematics**0.5), rng.uniform(0.6, 1.4)
                tilt = up * np.linspace(-1, 2, BINS)
                shape = {
                    "hi_data": (yields * np.exp(tilt)).tolist(),
                    "lo_data": (yields / np.exp(skew * tilt)).tolist(),
                }
                rate = {"hi": np.exp(up), "lo": np.exp(-skew * up)}
                modifiers.append(modifier(f"source{n}", *(("histosys", shape) if n % 2 else ("normsys", rate))))
            samples.append({"name": name, "data": yields.tolist(), "modifiers": modifiers})
        observed.append({"name": channel, "data": rng.poisson(np.sum([each["data"] for each in samples], 0)).tolist()})
        made.append({"name": channel, "samples": samples + ([signal_sample(channels, mass)] if mass else [])})
    measurement = {"name": "search", "config": {"poi": "mu", "parameters": []}}
    return {"version": "1.0.0", "channels": made, "observations": observed, "measurements": [measurement]}


def workspace_file(**size):
    Path("workspace.json").write_text(json.dumps(workspace(**size)))
    return "workspace.json"


def archive(points):
    """A background and a patch set in two masses, as HEPData serves them."""
    from pyhf.utils import digest

    background, side = workspace(mass=None), 3 if points < 50 else 10
    grid = [(200 + 400 * (n // side) / (points / side), 150 * (n % side) / side) for n in range(points)]
    patches = [
        {
            "metadata": {"name": f"point{n}", "values": masses},
            "patch": [
                {"op": "add", "path": f"/channels/{c}/samples/3", "value": signal_sample(4, sum(masses))}
                for c in range(4)
            ],
        }
        for n, masses in enumerate(grid)
    ]
    metadata = {"description": "", "digests": {"sha256": digest(background)}, "labels": ["m1", "m2"], "references": {}}
    Path("BkgOnly.json").write_text(json.dumps(background))
    Path("patchset.json").write_text(json.dumps({"version": "1.0.0", "metadata": metadata, "patches": patches}))
    with tarfile.open("likelihoods.tar.gz", "w:gz") as file:
        file.add("BkgOnly.json")
        file.add("patchset.json")
    return "likelihoods.tar.gz"


def datacard(channels):
    """One count in each channel, with 20 log-normal uncertainties."""
    rng, processes = np.random.default_rng(89), ("signal", *BACKGROUNDS)
    rates = rng.uniform(2, 30, (channels, 4)) * [0.3 / channels**0.5, 1, 1, 1]
    rows = [
        ["bin", *(f"c{n}" for n in range(channels))],
        ["observation", *rng.poisson(rates[:, 1:].sum(axis=1))],
        ["bin", *(f"c{n}" for n in range(channels) for _ in processes)],
        ["process", *processes * channels],
        ["process", *[0, 1, 2, 3] * channels],
        ["rate", *rates.ravel()],
        *([f"source{n} lnN", *rng.choice(["-", "1.02", "0.96/1.05"], rates.size)] for n in range(20)),
    ]
    Path("card.txt").write_text("imax *\njmax *\nkmax *\n" + "".join(" ".join(map(str, row)) + "\n" for row in rows))
    return "card.txt"


def collider(k):
    shutil.copy(EXAMPLE / "analysis.toml", ".")
    Path("analysis.toml").write_text(Path("analysis.toml").read_text().replace("40000", str(40_000 * k)))
    runpy.run_path(str(EXAMPLE / "simulate.py"))["main"](Path("events"), 40_000 * k)
    return "analysis.toml"


def on_a_search(task, grown):
    def prepare(k):
        model, observed = mi.read_workspace(workspace_file(**{grown: {"channels": 4, "systematics": 30}[grown] * k}))
        return lambda: task(model, observed)

    return prepare


TASKS = {
    "A curve": lambda model, observed: model.marginal_likelihood(observed),
    "`fit`": lambda model, observed: model.fit(observed),
    "`check`": mi.check,
    "`cls_limit` and `significance`": lambda *search: (mi.cls_limit(*search), mi.significance(*search)),
}
for name, task in TASKS.items():
    PYTHON[f"{name}: a workspace of 4 channels"] = on_a_search(task, "channels")
    PYTHON[f"{name}: a workspace of 30 systematics"] = on_a_search(task, "systematics")
PYTHON["`with_priors`: a workspace of 30 systematics"] = on_a_search(
    lambda model, observed: model.with_priors({"source*": mi.Normal(0, 2)}).fit(observed), "systematics"
)
PYTHON["`report`: a workspace of 4 channels"] = on_a_search(lambda *each: mi.report(*each, fresh("report")), "channels")


@job(PYTHON, "`read_workspace`: 4 channels")
def _(k):
    path = workspace_file(channels=4 * k)
    return lambda: mi.read_workspace(path)


@job(PYTHON, "`read_patchset`, and each of its models: 6 points")
def _(k):
    path = archive(6 * k)
    return lambda: len([None for _ in mi.read_patchset(path)[0].values()])


@job(PYTHON, "`read_datacard` and its curve: 5 channels")
def _(k):
    path = datacard(5 * k)
    return lambda: TASKS["A curve"](*mi.read_datacard(path))


@job(PYTHON, "`cls` from 200 toys")
def _(k):
    model, counts = histograms(1)
    return lambda: mi.cls(model, counts, 5.0, toys=200 * k)


def peaks(points):
    edges = np.linspace(0, 1, 31)
    background = 3000 * np.diff(stats.beta(1, 2).cdf(edges)) + 1
    shapes = {mass: 40 * np.diff(stats.cauchy(mass, 0.03).cdf(edges)) for mass in np.linspace(0.1, 0.9, points)}
    models = {mass: mi.HistogramModel(each, background, b=mi.Relative(0.04)) for mass, each in shapes.items()}
    return models, np.random.default_rng(88).poisson(background)


@job(PYTHON, "`scan` with CLs: 10 masses")
def _(k):
    models, observed = peaks(10 * k)
    return lambda: mi.scan(models, observed, cls=True)


@job(PYTHON, "A scan's table, plot and Bayes factor: 10 masses")
def _(k):
    mi.scan(*peaks(10 * k), cls=True).save("scan.json")

    def run():
        scan = mi.load("scan.json")
        return (
            scan.table(),
            scan.bayes_factor(mi.Gamma(1, 1)),
            scan.plot(Figure().subplots()).figure.savefig(io.BytesIO()),
        )

    return run


@job(PYTHON, "A surface and its region: 10 bins")
def _(k):
    model, counts = histograms(k)
    return lambda: model.marginal_likelihood(counts, parameter=("mu", "slope")).region(0.9)


@job(PYTHON, "`Reweight` and its surface: 200,000 events")
def _(k):
    signal, background, observed = scores(k)
    index = mi.Reweight(lambda index: (signal.scores / 6) ** index, mi.Uniform(-1, 1))
    signal = mi.Sample(signal.scores, total=30 * k**0.5, variations={"index": index})
    return lambda: mi.BinnedModel(signal, background, **PRIORS).marginal_likelihood(observed, parameter=("mu", "index"))


@job(PYTHON, "`OnOffModel`: 500 off events")
def _(k):
    signal, rng = scores(1)[0], np.random.default_rng(87)
    off, on = rng.gamma(2, size=500 * k), rng.gamma(2, size=100 * k)
    return lambda: mi.OnOffModel(signal, off, ratio=5).marginal_likelihood(on)


@job(PYTHON, "Two variables: 200,000 simulated events")
def _(k):
    rng = np.random.default_rng(86)
    signal, background, observed = (
        rng.gamma(shapes, size=(size * k, 2)) for shapes, size in (([4, 5], 100_000), (2, 100_000), (2, 10_000))
    )
    samples = mi.Sample(signal, total=30), mi.Sample(background, total=len(observed))
    return lambda: mi.BinnedModel(*samples, **PRIORS).marginal_likelihood(observed)


@job(PYTHON, "Backgrounds, one of them thin: 2")
def _(k):
    (signal, _, _), rng = scores(1), np.random.default_rng(85)
    shapes = np.linspace(1.5, 2.5, 2 * k - 1)
    backgrounds = {f"{each:.2f}": mi.Sample(rng.gamma(each, size=20_000), total=1000 / len(shapes)) for each in shapes}
    backgrounds["thin"] = mi.Sample(rng.gamma(1.2, size=40), total=200)
    observed = rng.gamma(np.append(rng.choice(shapes, 1000), [1.2] * 200))
    return lambda: mi.BinnedModel(signal, backgrounds, b=mi.Relative(0.05)).marginal_likelihood(observed)


@job(PYTHON, "`read_analysis`: two channels from 160,000 events in ROOT")
def _(k):
    path = collider(k)
    return lambda: TASKS["A curve"](*mi.read_analysis(path))


def signal_files(points):
    for n in range(points):
        np.save(f"mass_{100 + 10 * n}.npy", np.random.default_rng(n).gamma(4 + 3 * n / points, size=20_000))
    return "--signal mass_*.npy " + files(columns(1)[1:], "parquet", (SIMULATED[1], "observed"))


COMMANDS |= {
    "`workspace --check --cls`: 4 channels": lambda k: f"workspace {workspace_file(channels=4 * k)} --check --cls",
    "`workspace --check --cls`: 30 systematics": lambda k: (
        f"workspace {workspace_file(systematics=30 * k)} --check --cls"
    ),
    "`workspace --output`: 4 channels": lambda k: (
        f"workspace {workspace_file(channels=4 * k)} --output out --overwrite"
    ),
    "`workspace`: a datacard of 5 channels": lambda k: f"workspace {datacard(5 * k)}",
    "`inspect`: an archive of 6 points": lambda k: f"inspect {archive(6 * k)}",
    "`scan --cls --plot`: the same": lambda k: f"scan {archive(6 * k)} --cls --plot contour.png --overwrite --jobs 2",
    "`scan --signal`: 5 files of scores": lambda k: f"scan {signal_files(5 * k)} {MODEL}",
    "`analyze`: two channels from 160,000 events in ROOT, with a report": lambda k: (
        f"analyze {collider(k)} --overwrite"
    ),
}
