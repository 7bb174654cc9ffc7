"""Small HistFactory workspaces, and a plain integral over them that uses pyhf's rates and SciPy's priors."""

import warnings

import numpy as np
from scipy import special, stats


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def shape(name, low, high):
    return modifier(name, "histosys", {"lo_data": list(low), "hi_data": list(high)})


def rate(name, low, high):
    return modifier(name, "normsys", {"lo": low, "hi": high})


def sample(name, data, *modifiers):
    return {"name": name, "data": list(data), "modifiers": list(modifiers)}


def workspace(channels, observed, parameters=(), poi="mu"):
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": name, "data": list(data)} for name, data in observed.items()],
        "measurements": [{"name": "only", "config": {"poi": poi, "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def one_channel(n, signal, b, *modifiers, parameters=(), on_signal=(), others=()):
    samples = [sample("signal", signal, modifier("mu", "normfactor"), *on_signal), sample("background", b, *modifiers)]
    return workspace({"region": [*samples, *others]}, {"region": n}, parameters)


def one_count(n, b, *modifiers, parameters=()):
    return one_channel([n], [1.0], [b], *modifiers, parameters=parameters)


def many_shifts(count, seed=0, bins=4):
    """A large model whose background is exactly normal, so that it equals one with `bins` parameters."""
    rng = np.random.default_rng(seed)
    b, signal = np.geomspace(400, 40, bins), np.linspace(2, 12, bins)
    shifts = rng.normal(0, 0.1 / count**0.5, (count, bins)) * b
    n = rng.poisson(b + signal).tolist()

    def spec(rows):
        return one_channel(n, signal, b, *(shape(f"a{k}", b - row, b + row) for k, row in enumerate(rows)))

    return spec(shifts), spec(np.linalg.cholesky(shifts.T @ shifts).T)


def random_workspace(seed):
    """One to three bins, with any modifier, stated bounds, one-sided variations and negative yields."""
    rng = np.random.default_rng(seed)
    bins, scale = rng.integers(1, 4), 10 ** rng.uniform(0, 2)
    b = scale * rng.uniform(0.3, 1.5, bins)
    signal = np.sqrt(b + 1) * rng.uniform(0.2, 1.5, bins) * np.append(1, rng.choice([1, -0.3], bins - 1, p=[0.8, 0.2]))
    yields = {
        "signal": signal,
        "main": b,
        "minor": b * rng.uniform(0.05, 0.3, bins) * rng.choice([1, -1], p=[0.7, 0.3]),
    }
    own, settings = {name: [] for name in yields} | {"signal": [modifier("mu", "normfactor")]}, []
    kinds = ["histosys", "histosys", "normsys", "normsys", "normfactor", "lumi", "staterror", "shapesys", "shapefactor"]
    for index, kind in enumerate(rng.permutation(kinds)[: rng.integers(1, 5)].tolist()):
        name, on = "lumi" if kind == "lumi" else f"p{index}", rng.choice(list(yields), p=[0.2, 0.55, 0.25])
        on = "main" if kind == "shapesys" else "minor" if kind == "shapefactor" else on
        nominal, data, stated, bounded = yields[on], None, {}, rng.random() < 0.35
        sides = rng.uniform(0.03, 0.35, (2, bins)) * [[rng.choice([-1, 1], p=[0.65, 0.35])], [1]]
        if kind in ("histosys", "normsys"):
            low, high = nominal * (1 + sides * rng.choice([-1, 1], bins)) if kind == "histosys" else 1 + sides[:, :1]
            data = shape(name, low, high)["data"] if kind == "histosys" else {"lo": low[0], "hi": high[0]}
            stated = {"bounds": [[-rng.choice([0.5, 2, 5]), rng.choice([1.0, 5])]]} if bounded else {}
        elif kind in ("staterror", "shapesys"):
            data = (np.abs(nominal) * sides[1]).tolist()
            stated = {"bounds": [[0.6, 1.5]] * bins} if bounded else {}
        elif kind == "lumi":
            stated = {"auxdata": [1.0], "sigmas": [sides[1, 0] / 3], "inits": [1.0], "bounds": [[0.5, 1.5]]}
        else:
            stated = {
                "bounds": [[rng.choice([0.3, 0.7]), rng.choice([1.5, 3])]] * (bins if kind == "shapefactor" else 1)
            }
        own[on].append(modifier(name, kind, data))
        settings += [{"name": name, **stated}] * bool(stated)
    n = rng.poisson(np.maximum(b + yields["minor"] + rng.choice([0, 1, 2]) * signal, 0)).tolist()
    return workspace({"region": [sample(name, yields[name], *own[name]) for name in yields]}, {"region": n}, settings)


def _priors(spec):
    """For each parameter: its SciPy prior, and its bounds."""
    stated, found = {each["name"]: each for each in spec["measurements"][0]["config"]["parameters"]}, {}
    for each in spec["channels"][0]["samples"]:
        for name, kind, data in (tuple(one.values()) for one in each["modifiers"] if one["name"] != "mu"):
            own, nominal = stated.get(name, {}), np.array(each["data"])
            bounds = np.array(own.get("bounds", [[-np.inf, np.inf]])).T
            if kind == "staterror":
                prior = stats.norm(1, data / np.abs(nominal))
                bounds = bounds if "bounds" in own else (np.where(nominal > 0, 0, -np.inf), np.inf)
            elif kind == "shapesys":
                prior = stats.gamma((nominal / data) ** 2 + 1, scale=(data / nominal) ** 2)
            elif kind.endswith("factor"):
                prior = stats.uniform(bounds[0], bounds[1] - bounds[0])
            else:
                prior = stats.norm(1, own["sigmas"]) if kind == "lumi" else stats.norm()
            found[name] = prior, bounds
    return found


def plain_integral(spec, values, points=2**15, runs=8):
    """log L(values) − log L(values[0]) by quasi-random points from the priors, and its standard error."""
    import pyhf

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer = pyhf.Model(
            {"channels": spec["channels"], "parameters": spec["measurements"][0]["config"]["parameters"]},
            batch_size=points,
            poi_name="mu",
            validate=False,
        )
    found, n, priors = [], np.array(spec["observations"][0]["data"]), _priors(spec)
    for run in range(runs):
        x = stats.qmc.Sobol(peer.config.npars, seed=run).random(points)
        for name, (prior, bounds) in priors.items():
            own, (low, high) = peer.config.par_slice(name), map(prior.cdf, bounds)
            x[:, own] = prior.ppf(low + (high - low) * x[:, own])
        x[:, peer.config.poi_index] = 0
        background = peer.expected_actualdata(x)
        x[:, peer.config.poi_index] = 1
        signal = peer.expected_actualdata(x) - background
        rates = np.maximum(np.maximum(background, 0) + np.reshape(values, (-1, 1, 1)) * signal, 0)
        found.append(special.logsumexp((special.xlogy(n, rates) - rates).sum(axis=2), axis=1))
    ratios = np.exp(found - np.max(found, axis=0))
    means = special.logsumexp(found, axis=0)
    relative = ratios / ratios.mean(axis=0)
    return means - means[0], (relative - relative[:, :1]).std(axis=0, ddof=1) / runs**0.5


def miss_over_error(spec, curve):
    """How far a curve is from the plain integral within 5 of its peak, over the errors that both state."""
    low, high = np.minimum(curve.support_interval(np.exp(5)), curve.table.nodes[-1])
    values = np.append(curve.peak, np.linspace(low, high, 7))
    exact, sd = plain_integral(spec, values, 2**13)
    return float((np.abs(curve.log_ratio(values, values[0]) - exact) / (curve.error + 4 * sd + 1e-4)).max())
