import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from tailflower.report import write_site_report

OUTSIDE_THE_PAGE = """
const width = document.documentElement.clientWidth;
return [...document.querySelectorAll('main *')].filter(element => {
    const box = element.getBoundingClientRect();
    const scrolls = element.parentElement.closest('.scroll');
    return box.width && !scrolls && (box.left < 0 || box.right > width);
}).map(element => element.outerHTML.slice(0, 100));
"""
CLASHING_TEXT = """
return [...document.querySelectorAll('.plot')].flatMap(plot => {
    const texts = [...plot.querySelectorAll('text')].map(t => [t, t.getBoundingClientRect()]);
    return texts.flatMap(([t, a], n) => texts.slice(0, n).filter(([, b]) =>
        a.left < b.right && b.left < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom
    ).map(([u]) => [t.textContent, u.textContent]));
});
"""


@pytest.fixture(scope="module")
def reports(table_run, digits_run, image_run, distribution_run, enlarged):
    return {
        "3 classes": table_run,
        "10 classes": digits_run,
        "16 classes": enlarged(16, 25, 30),
        "100 classes": enlarged(100, 100, 200),
        "images": image_run,
        "distributions": distribution_run,
        "site": write_site_report(table_run / "clients" / "Leeds").parent,
    }


def show(browser, folder, width=1100, scheme="light", media="screen"):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get((folder / "report.html").as_uri())


@pytest.fixture
def unguarded(browser):
    """The browser, told to ignore the page's own policy, which would hide what the page tries."""
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    yield browser
    browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})


def test_a_report_asks_for_nothing_but_itself(unguarded, reports):
    for folder in reports.values():
        unguarded.get_log("performance")
        show(unguarded, folder)
        events = (json.loads(e["message"])["message"] for e in unguarded.get_log("performance"))
        asked = {
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        }
        assert {url for url in asked if not url.startswith("data:")} == {
            (folder / "report.html").as_uri()
        }


def test_a_report_loads_without_an_error_and_with_all_its_images(browser, reports):
    browser.get_log("browser")
    for folder in reports.values():
        show(browser, folder)
        assert browser.get_log("browser") == []
    show(browser, reports["10 classes"])
    assert (
        browser.execute_script("return [...document.images].map(i => i.naturalWidth)") == [8] * 24
    )


@pytest.mark.parametrize("name", ["3 classes", "site"])
def test_names_that_are_markup_stay_text(unguarded, reports, name):
    show(unguarded, reports[name])
    text = unguarded.find_element("tag name", "body").text
    assert "<script>document.title='ran'</script>" in text
    assert "=1+1" in text
    assert "'=1+1" not in text
    assert name == "site" or '"><img src=x>' in text
    assert unguarded.find_elements("css selector", "script, img") == []
    assert unguarded.title.endswith("Tailflower")


@pytest.mark.parametrize("width", [390, 1100])
def test_nothing_runs_off_the_page(browser, reports, width):
    for name, folder in reports.items():
        show(browser, folder, width)
        assert browser.execute_script(OUTSIDE_THE_PAGE) == [], name
        assert browser.execute_script(CLASHING_TEXT) == [], name


def test_printed_tables_fit_the_paper(browser, reports):
    widest = "return Math.max(...[...document.querySelectorAll('table')].map(t => t.offsetWidth))"
    for name, folder in reports.items():
        show(browser, folder, width=718, media="print")  # A4, within margins of 1 cm.
        assert browser.execute_script(widest) <= 718, name


@pytest.mark.parametrize(
    ("scheme", "media", "dark"),
    [("light", "screen", False), ("dark", "screen", True), ("dark", "print", False)],
)
def test_the_page_follows_the_colour_scheme_except_in_print(browser, reports, scheme, media, dark):
    show(browser, reports["10 classes"], scheme=scheme, media=media)
    shot = Image.open(io.BytesIO(base64.b64decode(browser.get_screenshot_as_base64())))
    grey = np.asarray(shot.convert("L"))
    assert (np.median(grey) < 60) if dark else (np.median(grey) > 230)
    assert np.ptp(grey) > 180


def test_the_tail_curve_ends_at_the_tail_score_and_the_mark_at_its_round(browser, digits_run):
    show(browser, digits_run)
    plot = browser.find_element("css selector", ".plot > svg")
    frame, end = plot.rect, plot.find_element("css selector", "circle.tail").rect
    mark = plot.find_element("css selector", "line.mark").rect
    tail = json.loads((digits_run / "summary.json").read_bytes())["test"]["tail"]
    height = 1 - (end["y"] + end["height"] / 2 - frame["y"]) / frame["height"]
    assert height == pytest.approx(tail, abs=0.01)
    assert (mark["x"] - frame["x"]) / frame["width"] == pytest.approx(5 / 8, abs=0.01)
