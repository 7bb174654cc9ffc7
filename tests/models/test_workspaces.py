import copy
import json
import math

import numpy as np
import pyhf
import pytest
from click.testing import CliRunner
from scipy import integrate, stats
from workspaces import modifier, one_count, rate, sample, shape, workspace

import mixinfer as mi
from mixinfer.cli import main
from mixinfer.files.workspace_export import export_approximations, to_workspace, write_workspace
from mixinfer.priors.restricted import Restricted

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver is deprecated:DeprecationWarning")
REAL = ["atlas_3b_background_only", "atlas_ttbar_ljets", "three_counting_regions"]


def every_modifier():
    """Its channels are out of alphabetical order, and share a staterror, as pyhf orders one by name."""
    lumi, free = modifier("lumi", "lumi"), modifier("free", "shapefactor")

    def stat(*sds):
        return modifier("stat", "staterror", list(sds))

    search = [
        sample("signal", [2, 6, 9], modifier("xsec", "normfactor"), lumi, rate("jes", 0.93, 1.1)),
        sample(
            "top",
            [60, 30, 8],
            stat(3, 2, 2),
            shape("jes", [55, 29, 8.5], [66, 32, 9]),
            modifier("mu", "normfactor"),
        ),
        sample("boson", [20, 9, 0], stat(2, 1, 0), rate("held", 0.8, 1.3), rate("jes", 1.02, 1.04), lumi),
        sample("fakes", [5, 4, 3], free),
        sample("rare", [4, 3, 2], modifier("rare", "shapesys", [1, 0, 0.8]), shape("cut", [3, 3, 2], [5, 4, 2])),
    ]
    control = [
        sample("top", [300, 200, 90], stat(9, 0, 4), modifier("mu", "normfactor")),
        sample("boson", [30, 20, 10], stat(3, 0, 1), modifier("bounded", "shapesys", [6, 4, 3])),
        sample("fakes", [50, 60, 70], free),
    ]
    parameters = [
        {"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "inits": [1.02], "bounds": [[0.8, 1.2]]},
        {"name": "held", "fixed": True, "inits": [0.4]},
        {"name": "mu", "inits": [1.1], "bounds": [[0.2, 3]]},
        {"name": "cut", "auxdata": [0.3], "bounds": [[-0.5, 2]]},
        {"name": "bounded", "bounds": [[0.9, 1.05], [0.5, 2], [0.1, 3]]},
    ]
    observed = {"search": [97, 55, 24], "control": [410, 300, 165]}
    return workspace({"search": search, "control": control}, observed, parameters, poi="xsec")


def assert_counts_equal_pyhf(spec):
    model, _ = mi.read_workspace(spec)
    peer = pyhf.Workspace(spec).model(poi_name=None)
    config, rng = peer.config, np.random.default_rng(0)
    inits = np.array(config.suggested_init())

    def ours(values):
        by_channel = model.expected_counts(values)
        return np.concatenate([by_channel[name] for name in config.channels])

    np.testing.assert_allclose(ours({}), peer.expected_actualdata(inits), rtol=1e-10)
    for _ in range(8):
        point = np.where(inits == 0, rng.normal(0, 1.5, len(inits)), rng.uniform(0.5, 1.5, len(inits)))
        values = {name: point[config.par_slice(name)] for name in config.par_order}
        np.testing.assert_allclose(ours(values), peer.expected_actualdata(point), rtol=1e-10)


def pyhf_scan(spec, values):
    peer = pyhf.Workspace(spec)
    model = peer.model()
    fits = [
        pyhf.infer.mle.fixed_poi_fit(value, peer.data(model), model, return_fitted_val=True, tolerance=1e-10)
        for value in values
    ]
    heights = np.array([-float(twice_nll) / 2 for _, twice_nll in fits])
    return heights - heights[0]


def assert_profile_equals_pyhf(model, observed, spec, values, tolerance=0.01, **options):
    ours = model.profile_likelihood(observed, **options).log_ratio(values, reference=values[0])
    np.testing.assert_allclose(ours, pyhf_scan(spec, values), atol=tolerance)


def marginal_by_quadrature(n, rate, density, bounds, values):
    def integral(mu):
        return integrate.quad(lambda x: stats.poisson.pmf(n, mu + rate(x)) * density(x), *bounds(mu))[0]

    return np.log([integral(mu) / integral(0) for mu in values])


@pytest.mark.parametrize("name", REAL)
def test_real_workspaces_give_pyhf_counts(shared, name):
    assert_counts_equal_pyhf(json.loads((shared / "data/workspaces" / f"{name}.json").read_bytes()))


def test_every_modifier_gives_pyhf_counts():
    assert_counts_equal_pyhf(every_modifier())


def test_a_repeated_modifier_applies_twice():
    model, _ = mi.read_workspace(one_count(5, 4.0, rate("a", 0.9, 1.3), rate("a", 0.9, 1.01)))
    assert model.expected_counts({"mu": 0, "a": 1})["region"] == pytest.approx(4 * 1.3 * 1.01)
    assert "same modifier twice: 'a'" in model.findings[0].message
    with pytest.raises(ValueError, match="staterror 'g' twice"):
        mi.read_workspace(one_count(5, 4.0, *[modifier("g", "staterror", [1])] * 2))


def test_channels_of_unequal_length_share_a_shapefactor_bin_by_bin():
    free = modifier("free", "shapefactor")
    channels = {
        "a": [sample("s", [1, 1], modifier("mu", "normfactor")), sample("b", [4, 5], free)],
        "c": [sample("b", [6, 7, 8], free)],
    }
    model, _ = mi.read_workspace(workspace(channels, {"a": [5, 6], "c": [6, 7, 8]}))
    counts = model.expected_counts({"mu": 0, "free": [1, 2, 3]})
    assert {name: list(each) for name, each in counts.items()} == {"a": [4, 10], "c": [6, 14, 24]}


def test_a_patch_may_change_the_measurements():
    held = {
        "op": "add",
        "path": "/measurements/0/config/parameters/0",
        "value": {"name": "k", "fixed": True, "inits": [2]},
    }
    model, observed = mi.read_workspace(one_count(12, 4.0, modifier("k", "normfactor")), patchset=[held])
    assert model.marginal_likelihood(observed).peak == pytest.approx(4, abs=0.01)


def test_priors_are_pyhf_constraint_terms():
    spec, rng = every_modifier(), np.random.default_rng(1)
    core, peer = mi.read_workspace(spec)[0].core, pyhf.Workspace(spec).model()
    names = [name.replace("mu", "mu_nuisance") for name in peer.config.par_names]
    differences = []
    for _ in range(5):
        x = core.space.draw(rng, 1)
        values = {"xsec": 1.0} | dict(core.fixed) | dict(zip(core.rows, x[:, 0], strict=True))
        theirs = peer.constraint_logpdf(np.array(peer.config.auxdata), np.array([values[n] for n in names]))
        differences.append(sum(each.prior.logpdf(x[core.slices[each.name]]).sum() for each in core.parameters) - theirs)
    assert np.ptp(differences) < 1e-9


def test_profile_equals_pyhf_with_every_modifier():
    spec = every_modifier()
    assert_profile_equals_pyhf(*mi.read_workspace(spec), spec, [0.0, 0.5, 1.2, 2.5, 4.0])


@pytest.mark.parametrize(
    ("name", "poi", "values"),
    [
        ("three_counting_regions", "mu_Sig", [1.0, 0.3, 2.0, 4.0]),
        pytest.param("atlas_3b_background_only", "mu_ttbar_Gtt_0L_B", [1.0, 0.6, 2.0], marks=pytest.mark.slow),
    ],
)
def test_profile_equals_pyhf_on_real_workspaces(shared, name, poi, values):
    spec = json.loads((shared / "data/workspaces" / f"{name}.json").read_bytes())
    model, observed = mi.read_workspace(spec, poi=poi)
    spec["measurements"][0]["config"]["poi"] = poi
    assert_profile_equals_pyhf(model, observed, spec, values)


def test_background_only_workspace_is_read_but_refuses_a_curve(shared):
    model, observed = mi.read_workspace(shared / "data/workspaces/atlas_3b_background_only.json")
    assert "mu_SIG" in repr(model)
    with pytest.raises(ValueError, match=r"mu_SIG.*signal patch.*mu_ttbar_Gtt_0L_B"):
        model.marginal_likelihood(observed)


@pytest.mark.parametrize("n", [0, 3, 12])
def test_a_histosys_that_halves_a_bin_is_floored_at_zero(n):
    halving = modifier("shape", "histosys", {"lo_data": [2.0], "hi_data": [6.0]})
    model, observed = mi.read_workspace(one_count(n, 4.0, halving))
    curve, values = model.marginal_likelihood(observed), [1.0, 4.0, 10.0]
    exact = marginal_by_quadrature(n, lambda a: max(4 + 2 * a, 0), stats.norm.pdf, lambda mu: (-9, 9), values)
    np.testing.assert_allclose(curve.log_ratio(values), exact, atol=0.01)


def test_the_bounds_of_a_shapesys_cut_its_gamma():
    bounded = [{"name": "g", "bounds": [[0.8, 1.3]]}]
    model, observed = mi.read_workspace(one_count(25, 10.0, modifier("g", "shapesys", [5.0]), parameters=bounded))
    values, term = [3.0, 10.0, 25.0], stats.gamma(5, scale=1 / 4).pdf
    exact = marginal_by_quadrature(25, lambda g: 10 * g, term, lambda mu: (0.8, 1.3), values)
    np.testing.assert_allclose(model.marginal_likelihood(observed).log_ratio(values), exact, atol=0.002)


def test_cut_gamma_matches_scipy():
    prior, whole = Restricted(mi.Gamma(1.25, math.sqrt(5) / 4), 0.8, 1.9), stats.gamma(5, scale=1 / 4)
    mean, square = (whole.expect(lambda x, k=k: x**k, lb=0.8, ub=1.9, conditional=True) for k in (1, 2))
    assert (prior.mean, prior.sd) == pytest.approx((mean, math.sqrt(square - mean**2)), rel=1e-5)
    z, (low, high) = np.array([-2.0, 0.0, 1.5]), whole.cdf([0.8, 1.9])
    np.testing.assert_allclose(prior.quantile(z), whole.ppf(low + (high - low) * stats.norm.cdf(z)))


@pytest.mark.parametrize(("n", "stated", "start"), [(14, -5, -5), (14, -50, -20), (0, -50, -20), (1, -50, -20)])
def test_a_negative_lower_bound_extends_the_curve(n, stated, start):
    model, observed = mi.read_workspace(one_count(n, 20.0, parameters=[{"name": "mu", "bounds": [[stated, 9]]}]))
    curve, values = model.marginal_likelihood(observed), np.array([start + 0.5, -2.0, 12.0])
    np.testing.assert_allclose(curve.log_ratio(values), n * np.log1p(values / 20) - values, atol=0.002)
    assert curve.peak == pytest.approx(max(n - 20, start), abs=0.01)
    for prior, lowest in [(lambda mu: 1, start), (None, 0)]:
        exact = stats.gamma.isf(0.1 * stats.gamma.sf(20 + lowest, n + 1), n + 1) - 20
        assert curve.posterior(prior).upper_limit(0.9) == pytest.approx(exact, abs=0.01)
    assert f"starts at mu = {start}" in " ".join(curve.notes)


def test_totals_and_pseudo_experiments_take_free_factors_at_their_inits():
    spec = one_count(9, 4.0, modifier("k", "normfactor"), parameters=[{"name": "k", "inits": [1.5]}])
    model, _ = mi.read_workspace(spec)
    assert model.totals() == {"signal": 1.0, "background": 6.0}
    assert model.core.vector().item() == model.core.space.draw(np.random.default_rng(0), 1).item() == 1.5


def test_measurements_are_chosen_by_name():
    spec = one_count(9, 4.0, modifier("k", "normfactor"))
    held = {"poi": "mu", "parameters": [{"name": "k", "fixed": True, "inits": [0.5]}]}
    spec["measurements"].append({"name": "held", "config": held})
    model, observed = mi.read_workspace(spec, measurement="held")
    curve = model.marginal_likelihood(observed)
    assert (curve.peak, curve.record.fixed) == (pytest.approx(7, abs=0.01), {"k": "0.5"})
    assert "The measurement is only, one of 2." in mi.read_workspace(spec)[0].notes


@pytest.fixture
def patchable():
    spec = one_count(9, 4.0)
    signal = spec["channels"][0]["samples"].pop(0)
    patches = [
        {
            "metadata": {"name": f"mass_{mass}", "values": [mass, "a"]},
            "patch": [{"op": "add", "path": "/channels/0/samples/0", "value": signal | {"data": [mass / 100]}}],
        }
        for mass in (200, 300)
    ]
    digests = {kind: pyhf.utils.digest(spec, kind) for kind in ("md5", "sha256")}
    metadata = {
        "digests": digests,
        "labels": ["m", "k"],
        "description": "",
        "references": {"hepdata": "ins1234567"},
    }
    return spec, {"metadata": metadata, "patches": patches, "version": "1.0.0"}


@pytest.mark.parametrize("key", ["mass_300", (300, "a")])
def test_patches_apply_as_in_pyhf(patchable, key):
    spec, patchset = patchable
    before, peer = copy.deepcopy(patchable), pyhf.PatchSet(patchset).apply(spec, key).model()
    for options in ({"patchset": patchset, "patch": key}, {"patchset": patchset["patches"][1]["patch"]}):
        model, _ = mi.read_workspace(spec, **options)
        assert model.expected_counts({"mu": 2})["region"] == peer.expected_actualdata([2.0]) == 10
    assert patchable == before


def test_wrong_patches_are_refused(patchable):
    spec, patchset = patchable
    for source, options, message in [
        (spec, {"patchset": patchset}, "2 patches.*choose one"),
        (spec, {"patchset": patchset, "patch": "mass300"}, "Did you mean 'mass_300'"),
        (spec, {"patchset": patchset, "patch": (1, 2)}, "0 patches have the values"),
        (spec, {"patch": "mass_300"}, "needs the patch set"),
        (spec, {"patchset": [{"op": "remove", "path": "/channels/5"}]}, "does not fit"),
        (one_count(9, 5.0), {"patchset": patchset, "patch": "mass_300"}, "another workspace"),
        (patchset, {}, "background-only workspace first"),
    ]:
        with pytest.raises(ValueError, match=message):
            mi.read_workspace(source, **options)


def with_settings(kind, data, **settings):
    return one_count(3, 4.0, modifier("a", kind, data), parameters=[{"name": "a", **settings}])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (one_count(-1, 4.0), "Observation 'region' must be a number of events"),
        (one_count(3, math.nan), "Sample 'background' of channel 'region'.*NaN"),
        (one_count(3, 4.0, modifier("a", "normsyst")), "Did you mean 'normsys'"),
        (one_count(3, 4.0, modifier("a", "normsys", {"lo": 0, "hi": 2})), "'a' needs lo and hi above 0"),
        (one_count(3, 4.0, modifier("a", "staterror", [1, 1])), "2 values, but the channel has 1"),
        (one_count(3, 4.0, modifier("a", "normfactor"), modifier("a", "shapefactor")), "differ in type"),
        (one_count(3, 4.0, modifier("mu", "shapefactor")), "differ in type"),
        (one_count(3, 4.0, modifier("lumi", "lumi")), "must give its sigmas"),
        (one_count(3, 4.0, parameters=[{"name": "mu"}] * 2), "Two parameters"),
        (with_settings("normfactor", None, fix=True), "Did you mean 'fixed'"),
        (with_settings("normfactor", None, fixed="false"), "true or false"),
        (with_settings("normfactor", None, bounds=[[2, 1]]), "in that order"),
        (with_settings("shapesys", [1], inits=[1, 1]), "list of length 1"),
        (with_settings("normsys", {"lo": 0.9, "hi": 1.1}, sigmas=[2]), "Unknown setting 'sigmas'"),
        (one_count(3, 4.0) | {"observations": []}, "No observation is named as channel 'region'"),
        (one_count(3, 4.0) | {"version": "2.0.0"}, "version"),
        (workspace({"a": [sample("b", [1])] * 2}, {"a": [1]}), "Two samples"),
        ({"channels": []}, "missing required field `measurements`"),
    ],
)
def test_faulty_workspaces_are_refused_with_the_cause(spec, message):
    with pytest.raises(ValueError, match=message):
        mi.read_workspace(spec)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    path = tmp_path / "workspace.json"
    path.write_text(json.dumps(one_count(3, 4.0), indent=1), encoding=encoding, newline="\r\n")
    assert mi.read_workspace(path)[0].expected_counts()["region"] == 5


def test_the_command_patches_profiles_and_checks(patchable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, document in zip(("w.json", "p.json"), patchable, strict=True):
        (tmp_path / name).write_text(json.dumps(document))
    patched = "workspace w.json --patchset p.json --patch mass_200"
    run = CliRunner().invoke(main, f"{patched} --profile --plot a.svg --check-plot b.svg --json")
    figures = json.loads(run.stdout)
    assert [each["peak"] for each in (figures, figures["profile"], figures["check"])] == pytest.approx(
        [2.5] * 3, abs=0.01
    )
    assert "Profile" in (tmp_path / "a.svg").read_text()
    assert "Replicates" in (tmp_path / "b.svg").read_text()
    for arguments, message in [
        ("workspace w.json", "--patchset"),
        (f"{patched} --save w.json --overwrite", "is an input"),
        (f"{patched} --check-plot b.svg", "exists"),
    ]:
        run = CliRunner().invoke(main, arguments)
        assert run.exit_code == 1
        assert message in run.stderr


def exact_exports():
    b = mi.Gamma(100, 20, name="b")
    uncertain = mi.Histogram([80.0, 30, 9], [20.0, 12, 6])
    return {
        "counting": (mi.CountingModel(mi.Gamma(3.0, 0.5), mi.Gamma(0.8, 0.08)), 7),
        "off source": (mi.CountingModel(mi.OffSource(4, 2.0), signal=3), 5),
        "histogram": (mi.HistogramModel([1.0, 4, 8], uncertain, b=mi.Relative(0.1)), [85, 33, 15]),
        "joint": (mi.JointModel([mi.CountingModel(b), mi.CountingModel(b, 0.5)]), [110, 100]),
    }


@pytest.mark.parametrize("name", exact_exports())
def test_exact_exports_give_the_same_curves(name):
    model, observed = exact_exports()[name]
    spec, curve = to_workspace(model, observed), model.marginal_likelihood(observed)
    assert export_approximations(model, observed) == ()
    curve = curve.to(spec["measurements"][0]["config"]["poi"])
    values = curve.posterior().upper_limit(0.95) * np.array([0, 0.3, 0.7, 1.3])
    # The export keeps Jeffreys' half event, which a profile of the count itself does not have.
    profiled = mi.CountingModel(mi.Gamma(4.5 / 2, 4.5**0.5 / 2), signal=3) if name == "off source" else model
    assert_profile_equals_pyhf(profiled, observed, spec, values, parameter=curve.parameter)
    again, counts = mi.read_workspace(spec)
    np.testing.assert_allclose(again.marginal_likelihood(counts).log_ratio(values), curve.log_ratio(values), atol=0.02)


def test_exported_variations_agree_at_one_sigma():
    nominal, down, up = np.array([[80.0, 30, 9], [70, 29, 9.5], [95, 31, 8]])
    variations = {"jes": (down, up), "rate": 0.2, "bins": mi.PerBin(0.1)}
    model = mi.HistogramModel([1.0, 4, 8], mi.Histogram(nominal, variations=variations))
    peer = pyhf.Workspace(to_workspace(model, [85, 33, 15])).model()
    for name, value, expected in [
        ("jes", -1, down),
        ("jes", 1, up),
        ("rate", 1, nominal * 1.2),
        ("bins[1]", -1, nominal / [1, 1.1, 1]),
    ]:
        point = [value if each == name else 0.0 for each in peer.config.par_order]
        np.testing.assert_allclose(peer.expected_actualdata(point), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("priors", "approximated"),
    [
        ({}, "Jeffreys prior of b"),
        ({"b": mi.Relative(0.05), "efficiency": mi.Beta(0.8, 0.05)}, "normsys with the same median"),
        ({"b": mi.LogNormal(500, 30), "efficiency": mi.LogNormal(1, 0.1)}, "not normalized"),
    ],
)
def test_a_binned_model_keeps_its_limit_through_a_file(tmp_path, priors, approximated):
    rng = np.random.default_rng(2)
    scores, weights = rng.normal(0, 1, 20_000), np.full(20_000, 0.025)
    tilt = {"tilt": (weights * np.exp(-0.05 * scores), weights * np.exp(0.05 * scores))}
    signal = mi.Sample(rng.normal(2, 1, 5000), total=20)
    model = mi.BinnedModel(signal, mi.Sample(scores, weights, variations=tilt), [0, 1, 1.5, 2, 2.5], **priors)
    observed, path = rng.normal(0, 1, 510), tmp_path / "export.json"
    assert approximated in " ".join(write_workspace(model, observed, path))
    assert_counts_equal_pyhf(json.loads(path.read_bytes()))
    again, counts = mi.read_workspace(path)
    limit = model.marginal_likelihood(observed, parameter="mu").posterior().upper_limit()
    assert again.marginal_likelihood(counts).posterior().upper_limit() == pytest.approx(limit, rel=0.01)
    with pytest.raises(FileExistsError):
        write_workspace(model, observed, path)


def test_an_unbinned_model_is_not_exported():
    with pytest.raises(TypeError, match="export a BinnedModel"):
        to_workspace(mi.UnbinnedModel.from_log_ratios(), [0.1, 0.2])
