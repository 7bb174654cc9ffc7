"""The report's page, in a real browser with no network."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from analysis_tools import toy_scores
from PIL import Image
from scipy import stats

import mixinfer as mi
from mixinfer.reporting.page import render
from mixinfer.reporting.priors import slider

SCRIPT = "</script><script>window.ran = true</script>"
LONG = "a_channel_with_a_very_long_name_and_no_spaces_in_it_at_all"
# The right edge of anything in the page, and whether any box hides a part of what it holds.
OVERHANG = """[...document.querySelectorAll("body, table, th, td, pre, img, svg")]
    .filter((each) => each.checkVisibility())
    .filter((each) => each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1)
    .map((each) => each.outerHTML)"""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def page_of(report):
    """Without figures, which take most of the time."""
    return render(report, report.tables, None, {}, {Path("/home/someone/secret/data.csv"): "0" * 64})


@pytest.fixture(scope="module")
def wide():
    background = {name: mi.Histogram([4e5, 3e4], variations={LONG: 0.1}) for name in (LONG[::-1], "top")}
    model = mi.JointModel({f"{LONG}{k}": mi.HistogramModel([30, 500], background) for k in range(9)})
    return page_of(mi.report(model, dict.fromkeys(model.channels, (800_000, 60_000)), experiments=20))


@pytest.mark.slow
def test_the_page_works_offline_and_keeps_names_as_text(browser, tmp_path):
    scores = toy_scores()
    halves = [mi.Sample(half, total=250, variations={SCRIPT: 0.05}) for half in np.split(scores["background"], 2)]
    backgrounds = dict(zip(("<script>", r"=$\frac$"), halves, strict=True))
    analysis = mi.analyze(scores["signal"], backgrounds, scores["observed"], b=mi.Relative(0.05), thresholds=[1, 2])
    analysis.save(tmp_path / "results", title=SCRIPT)
    alone = shutil.move(tmp_path / "results/report.html", tmp_path / "alone.html")

    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(alone.as_uri())
    assert page.inner_text("h1") == page.title() == SCRIPT
    assert page.locator("#samples td:first-child").all_inner_texts() == ["signal", *backgrounds]
    assert SCRIPT in page.inner_text("#impacts")
    assert page.evaluate("window.ran") is None
    shown = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert shown == [True] * len(list(tmp_path.glob("results/figures/*.pdf")))
    # The figures bring their own white ground, for dark screens.
    picture = base64.b64decode(page.get_attribute("img", "src").partition(",")[2])
    assert Image.open(io.BytesIO(picture)).convert("RGBA").getpixel((0, 0)) == (255,) * 4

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


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 718)])  # a phone, and A4 less its margins
def test_nothing_is_cut_off(browser, wide, media, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_content(wide)
    page.emulate_media(media=media)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#yields_after table").last.is_visible()
    assert page.evaluate(OVERHANG) == []


@pytest.mark.parametrize(("media", "ground"), [("screen", "dark"), ("print", "light")])
def test_the_sliders_plot_stands_out_when_the_browser_is_dark(browser, wide, media, ground):
    page = browser.new_page(color_scheme="dark")
    page.set_content(wide)
    page.emulate_media(media=media)

    def luminance(selector, part):
        colour = page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{part}")
        return (np.array(colour[4:-1].split(","), float) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    paper = luminance("body", "backgroundColor")
    assert (paper < 0.2) == (ground == "dark")
    for ink in (
        ("svg text", "fill"),
        *((each, "stroke") for each in (".axis", "#likelihood", "#prior", "#limit-line")),
    ):
        assert max(luminance(*ink) / paper, paper / luminance(*ink)) > 3  # WCAG's contrast for graphics


@pytest.mark.parametrize("prior", [mi.Jeffreys(), mi.Uniform(0, 6)])
def test_the_chosen_prior_holds_throughout(browser, prior):
    report = mi.report(mi.CountingModel(mi.Gamma(3, 0.5)), 5, prior=prior, experiments=20)
    page, limit = browser.new_page(), report.curve.upper_limit(0.9, prior)
    page.set_content(page_of(report))
    assert page.inner_text("#limit") == f"{limit:.4g}"
    assert report.check.upper_limit == limit
    assert report.after.components["signal"][0] == pytest.approx(report.curve.posterior(prior).mean, rel=0.02)


def test_the_sliders_limits_are_those_of_a_gamma_posterior():
    powers, exponentials = slider(mi.CountingModel(b=0).marginal_likelihood(3), 0.9)["families"]
    limits = [float(step["limit"]) for step in powers["steps"]]
    assert limits == pytest.approx(stats.gamma(4 + np.linspace(-0.5, 1, 16)).ppf(0.9), rel=2e-3)
    for step in exponentials["steps"]:
        rate = 1 + 1 / float(step["label"].split()[-1])
        assert float(step["limit"]) == pytest.approx(stats.gamma(4).ppf(0.9) / rate, rel=2e-3)


def test_nothing_in_a_blind_page_reads_as_observed():
    page = page_of(mi.report(mi.CountingModel(mi.Gamma(300, 5)), None, cls=True, experiments=20)).partition("<body>")[2]
    assert not [word for word in ("Bayes factor", "Observed", "observed and", "slider", "peak") if word in page]


def test_the_page_names_no_folders(wide):
    assert "data.csv" in wide
    assert "someone" not in wide


def test_a_result_with_no_limit_says_so():
    model = mi.CountingModel(3.0, mi.TruncatedNormal(1, 0.5))
    assert "there is no 90% credible upper limit" in page_of(mi.report(model, 4, experiments=20))


def test_two_bins_are_no_test():
    analysis = mi.analyze(*toy_scores().values(), cut=2.0, experiments=20)
    for text in (analysis.summary(), page_of(analysis.report())):
        assert "no real test" in text
        assert "no clear misfit" not in text


def test_a_misfit_comes_first_with_its_details():
    model = mi.HistogramModel([1, 4, 8], [80, 30, 9], b=mi.Relative(0.05))
    assert 'id="misfit"' not in page_of(mi.report(model, [85, 33, 15], experiments=20))
    page = page_of(mi.report(model, [55, 53, 15], experiments=20))
    assert page.index('id="misfit"') < page.index('id="worst_bins"') < page.index('id="result"')


def test_the_report_knows_nothing_of_the_analysis():
    """The contract on imports overlooks those for typing."""
    sources = [path.read_text() for path in Path(mi.__file__).parent.glob("reporting/*.py")]
    assert sources
    assert not any("mixinfer.analysis" in each for each in sources)
