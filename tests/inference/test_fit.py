import numpy as np
import pytest
from workspaces import many_shifts, modifier, one_channel, one_count, rate, sample, workspace

import mixinfer as mi
from mixinfer.inference import modes

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver is deprecated:DeprecationWarning")


def on_off():
    free = modifier("k", "normfactor")
    on = [sample("signal", [1.0], modifier("xsec", "normfactor")), sample("background", [10.0], free)]
    channels = {"on": on, "off": [sample("background", [40.0], free, rate("idle", 1, 1))]}
    return mi.read_workspace(workspace(channels, {"on": [50], "off": [80]}, poi="xsec"))


def test_on_and_off_counts_give_the_closed_form():
    model, observed = on_off()
    fit = model.fit(observed)
    assert fit.valid
    assert fit.values == pytest.approx({"mu": 30, "k": 2, "idle": 0}, abs=0.01)
    own = [fit.names.index(name) for name in ("mu", "k")]
    np.testing.assert_allclose(fit.covariance[np.ix_(own, own)], [[55, -0.5], [-0.5, 0.05]], rtol=0.003)
    assert fit.errors["idle"] == pytest.approx(1, rel=1e-3)
    assert fit.correlation("mu", "k") == pytest.approx(-0.5 / 2.75**0.5, rel=0.003)


def test_parameters_are_fixed_and_channels_chosen():
    model, observed = on_off()
    for name in ("mu", "xsec"):
        assert model.fit(observed, fixed={name: 0}).values["k"] == pytest.approx(130 / 50, rel=1e-3)
    assert model.fit(observed, fixed={"k": 1}).values["mu"] == pytest.approx(40, rel=1e-3)
    control = model.fit({"off": [80]}, channels=["off"])
    assert (control.values["k"], control.fixed, list(control.expected)) == (
        pytest.approx(2, rel=1e-3),
        {"mu": 0},
        ["off"],
    )
    b = mi.Gamma(10, 5, name="b")
    joint = mi.JointModel({"on": mi.CountingModel(b), "off": mi.CountingModel(b, 0)})
    assert joint.fit({"off": 20}, channels="off").values == joint.fit({"on": 99, "off": 20}, channels=["off"]).values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"kk": 1}}, "Unknown parameter 'kk'"),
        ({"fixed": {"k": -1}}, "cannot be fixed at -1"),
        ({"fixed": {"k": np.nan}}, "NaN"),
        ({"fixed": {"k": [1, 2]}}, "takes 1 values"),
        ({"channels": ["of"]}, "Did you mean 'off'"),
        ({"channels": []}, "at least one"),
    ],
)
def test_bad_options_are_named(options, message):
    model, observed = on_off()
    with pytest.raises(ValueError, match=message):
        model.fit(observed, **options)


def test_a_large_model_equals_its_small_twin():
    large, small = (model.fit(observed) for model, observed in map(mi.read_workspace, many_shifts(60)))
    assert large.values["mu"] == pytest.approx(small.values["mu"], abs=0.002)
    assert large.errors["mu"] == pytest.approx(small.errors["mu"], rel=0.002)


def test_factors_that_do_the_same_job_make_the_fit_invalid():
    model, observed = mi.read_workspace(one_count(9, 4.0, modifier("k", "normfactor")))
    with pytest.warns(RuntimeWarning, match="do not determine"):
        assert not model.fit(observed).valid


def test_fits_that_stop_short_are_not_valid(monkeypatch):
    spec = one_channel(
        [300, 20], [1, 5], [100, 20], rate("a", 0.5, 2), rate("c", 0.9, 3), on_signal=[rate("a", 2, 0.5)]
    )
    model, observed = mi.read_workspace(spec)
    monkeypatch.setattr(modes, "MOST_STEPS", 1)
    monkeypatch.setattr(modes, "LENGTHS", np.array([0, 0.05]))
    with pytest.warns(RuntimeWarning, match="did not converge|above the tolerance|does not describe"):
        results = model.fit(observed), model.profile_likelihood(observed)
    assert all(not each.valid and "fit" in {one.kind for one in each.findings} for each in results)
