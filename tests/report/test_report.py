"""The report, in a real browser with no network."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from analysis_tools import toy_scores
from scipy import stats

import mixinfer as mi
from mixinfer.analysis.chain import analyze
from mixinfer.analysis.outputs import page_contents
from mixinfer.report.page import misfit, render
from mixinfer.report.priors import slider

SCRIPT = "</script><script>window.ran = true</script>"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def test_the_page_works_offline_and_keeps_names_as_text(browser, tmp_path):
    scores = toy_scores()
    halves = [mi.Sample(half, total=250, variations={SCRIPT: 0.05}) for half in np.split(scores["background"], 2)]
    backgrounds = dict(zip(("<script>", "=1+1"), halves, strict=True))
    analysis = analyze(scores["signal"], backgrounds, scores["observed"], b=mi.Relative(0.05), thresholds=[1, 2])
    analysis.save(tmp_path / "results", title=SCRIPT)
    alone = shutil.move(tmp_path / "results/report.html", tmp_path / "alone.html")

    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(alone.as_uri())
    assert page.inner_text("h1") == page.title() == SCRIPT
    assert page.locator("#samples td:first-child").all_inner_texts() == [
        "signal",
        "<script>",
        "=1+1",
        "observed",
    ]
    assert SCRIPT in page.inner_text("#check")
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.locator("h2").all_inner_texts() == ["Checks", "Priors", "Method"]

    flat = f"{analysis.curve.posterior().upper_limit():.4g}"
    assert f"limit on s is {flat}" in page.inner_text("#result")
    assert page.inner_text("#limit") == flat
    drawn = page.get_attribute("#limit-line", "x1")
    page.press("#slider", "Home")
    assert page.inner_text("#limit") == f"{analysis.curve.posterior(mi.Jeffreys()).upper_limit():.4g}"
    assert float(page.get_attribute("#limit-line", "x1")) < float(drawn)
    page.select_option("#family", "Exponential")
    mean = float(page.inner_text("#prior-label").split()[-1])
    expected = analysis.curve.bayes_factor(stats.expon(scale=mean))
    assert float(page.inner_text("#bayes-factor")) == pytest.approx(expected, rel=0.01)
    assert (requests, errors) == ([alone.as_uri()], [])


def test_the_sliders_limits_are_those_of_a_gamma_posterior():
    powers, exponentials = slider(mi.CountingModel(b=0).marginal_likelihood(3), 0.9)["families"]
    limits = [float(step["limit"]) for step in powers["steps"]]
    assert limits == pytest.approx(stats.gamma(4 + np.linspace(-0.5, 1, 16)).ppf(0.9), rel=2e-3)
    for step in exponentials["steps"]:
        rate = 1 + 1 / float(step["label"].split()[-1])
        assert float(step["limit"]) == pytest.approx(stats.gamma(4).ppf(0.9) / rate, rel=2e-3)


def test_a_result_with_no_limit_says_so():
    scores = toy_scores()
    analysis = analyze(*scores.values(), b=500, efficiency=mi.TruncatedNormal(1, 0.5), thresholds=[2])
    assert "there is no 90% credible upper limit" in render(page_contents(analysis))


def test_the_report_knows_nothing_of_the_analysis():
    """The contract on imports overlooks those for typing."""
    assert not [
        path for path in Path(mi.__file__).parent.glob("report/*.py") if "mixinfer.analysis" in path.read_text()
    ]


def test_a_misfit_is_announced():
    signal, background, observed = toy_scores().values()
    assert misfit(analyze(signal, background, observed).check) is None
    with pytest.warns(RuntimeWarning, match="does not describe the data"):
        wrong = analyze(signal, background, observed - 0.5)
    assert "does not describe the data: the predictive" in render(page_contents(wrong))
