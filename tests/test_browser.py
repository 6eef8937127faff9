"""The pages in a real browser, opened as files."""

import shutil

import pytest

from mithridate import reports
from tests.test_reports import RUNS, SCRIPT, make_runs

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# What sticks out of the window, other than inside a table that scrolls by itself.
OVERFLOWING = """() => [...document.querySelectorAll("main *")]
    .filter(each => !each.parentElement.closest(".scroll"))
    .filter(each => each.getBoundingClientRect().right > innerWidth)
    .map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = make_runs(tmp_path_factory.mktemp("runs"))
    comparison = reports.compare(*(folder / name for name in ("graph", "graph-budget", "text")))
    reports.export(comparison, folder / "comparison/report.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE.split())


@pytest.mark.parametrize("width", [375, 1280])
@pytest.mark.parametrize("name", [*RUNS, "comparison"])
def test_a_page_opens_with_its_finding_fits_the_window_and_is_inert(name, width, runs, browser):
    url, requests, complaints = (runs / name / "report.html").as_uri(), [], []
    with browser.new_page(viewport={"width": width, "height": 700}, offline=True) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        first = page.locator("main > *").first
        assert first.get_attribute("class") == "finding" and first.bounding_box()["y"] < 200
        if name != "comparison":
            assert first.inner_text() == " ".join(reports.finding(runs / name))
        for folded in page.locator("summary").all():
            folded.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(OVERFLOWING) == []
        assert page.locator("script").count() == 0
        assert SCRIPT in page.inner_text("main") or name in ("graph-train", "detect")
    assert (requests, complaints) == ([url], [])
