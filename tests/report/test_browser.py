"""The pages in real Chromium. Set SCREENSHOTS to a folder to keep a picture of each."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from lstm_toolkit.report import sections
from lstm_toolkit.report.trials_plot import plot_trials
from tests.report import samples
from tests.report.samples import CHINESE, MARKUP

pytestmark = pytest.mark.browser

WIDTHS = {"phone": 360, "desktop": 1200}
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("main *")]
    .filter(each => each.checkVisibility() && each.innerText?.trim())
    .map(each => parseFloat(getComputedStyle(each).fontSize)))"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Install Chromium, or name its program with CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    trials = pd.DataFrame({"trial": range(30), "status": "complete", "score": [1 / n for n in range(1, 31)]})
    trials = trials.assign(seconds=3.5, units=64, learning_rate=0.0012345, cell="multiplicative", dropout=0.2)
    trials.to_csv(folder / "trials.csv", index=False)
    plot_trials(trials).savefig(folder / "trials.png", dpi=90)
    intents = [f"{number}_balance_not_updated_after_cheque_or_cash_deposit" for number in range(76)]
    pages = {
        "classes": samples.classifier_report([MARKUP, *intents]),
        "chinese": samples.classifier_report(
            [MARKUP, *(CHINESE[at : at + 6] for at in range(7))], trials=sections.trials(folder)
        ),
        "series": samples.forecast_report(
            [MARKUP, *(f"北京市朝阳区第{number}号门店" for number in range(399))]
        ),
        "sequences": samples.sequence_report(),
        "mistakes": samples.mistakes(),
    }
    for name, page in pages.items():
        (folder / f"{name}.html").write_text(page, "utf-8")
    return folder


@pytest.fixture
def visit(browser, folder):
    """Opens a page offline, and fails the test if that asks for anything or logs an error."""
    context, trouble = browser.new_context(offline=True), []

    def visit(name, width):
        page, address = context.new_page(), (folder / f"{name}.html").as_uri()
        page.set_viewport_size({"width": width, "height": 740})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda asked: asked.url == address or trouble.append(asked.url))
        page.goto(address)
        return page

    yield visit
    context.close()
    assert not trouble


@pytest.mark.parametrize("screen", WIDTHS)
@pytest.mark.parametrize("name", ["classes", "chinese", "series", "sequences", "mistakes"])
def test_a_page_fits_the_screen_and_shows_markup_as_text(visit, name, screen):
    page = visit(name, WIDTHS[screen])
    if keep := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(keep, f"{name}-{screen}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTHS[screen]
    assert page.evaluate(SMALLEST_TEXT) >= 12
    sizes = page.evaluate(
        "[...document.images].map(image => [image.naturalWidth, image.width, image.height])"
    )
    assert sizes and all(decoded and width >= 30 and height >= 20 for decoded, width, height in sizes)
    assert MARKUP in page.inner_text("main")
    assert page.locator("script, [onerror]").count() == 0


@pytest.mark.parametrize(
    ("name", "section", "rows"), [("classes", "#classes", 77), ("series", "#series", 400)]
)
def test_the_verdict_leads_and_a_tap_opens_the_long_table(visit, name, section, rows):
    page = visit(name, WIDTHS["phone"])
    box = page.locator("#verdict").bounding_box()
    assert box["y"] + box["height"] < 300
    shown = page.locator(f"{section} tbody tr:visible")
    assert shown.count() == 10
    page.locator(f"{section} summary").click()
    assert shown.count() == rows


def test_each_gate_column_stands_over_its_token(visit):
    gates = visit("mistakes", WIDTHS["phone"]).locator(".gates").first
    image, steps = gates.locator("img").first.bounding_box(), gates.locator(".steps span")
    assert "".join(steps.all_inner_texts()) == CHINESE
    first, last = steps.first.bounding_box(), steps.last.bounding_box()
    assert [first["x"], last["x"] + last["width"]] == pytest.approx(
        [image["x"], image["x"] + image["width"]], abs=1
    )
