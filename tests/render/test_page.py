"""report.html as a reader uses it, in headless Chromium."""

import shutil

import pytest
from helpers import require
from madeup import draw, made_up
from playwright.sync_api import sync_playwright

from fedstudy.render.contents import FIGURES

pytestmark = pytest.mark.xdist_group("page")  # so that one worker draws it
MARKUP = '</script><b id="mine">&amp;'
LABELS = ["FedAvg", MARKUP, "联邦平均", *(f"Method {n}" for n in range(3, 50))]
STUDY = {
    "datasets": {"D": {"kind": "mnist"}},
    "distributions": {"IID": {"kind": "iid"}, "Skewed": {"kind": "dirichlet"}},
    "strategies": {label: {"kind": "fedavg"} for label in LABELS},
    "experiments": {"e": {"rounds": 4}},
}
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
CURVES = "#curves + figure svg"


def accuracy(place, number):
    """In percent, as a mean over the seeds. Its order is not the study's."""
    return 10 + number * (5 + place * 7 % 50 / 4)


def row(labels, number):
    mean = accuracy(LABELS.index(labels["strategy"]), number)
    return {"accuracy": (mean + (labels["seed"] - 1) / 10) / 100}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """With the bars and the accuracy curves alone, since fifty strategies take long to draw."""
    results = made_up(tmp_path_factory.mktemp("page"), STUDY, row)
    with pytest.MonkeyPatch.context() as patch:
        for topic in FIGURES.keys() - {"accuracy", "curves-accuracy"}:
            patch.setitem(FIGURES, topic, lambda _: [])
        draw(results, "figures")
        draw(results, "page")
    alone = tmp_path_factory.mktemp("alone")
    return shutil.copyfile(results.folder / "report.html", alone / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser, report):
    """Whatever a test does, the page may ask for no other file and raise no error."""
    events = []

    def visit(**options):
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(report)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert events == [report]


def shown_rows(page):
    return page.locator(".opening td.strategy:visible").all_inner_texts()


def marker(page, place, number):
    """Where matplotlib has drawn a strategy's point for a round, in the first panel."""
    points = page.locator(f'{CURVES} [data-curves] [data-strategy="{place}"] > path ~ g use')
    page.locator(CURVES).scroll_into_view_if_needed()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = points.nth(number).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_without_scripts_it_opens_with_a_few_sentences_and_the_table(visit):
    page = visit(java_script_enabled=False)
    sentences = page.locator(".opening > p").first.inner_text()
    assert sentences.startswith("Method 7 has the best mean accuracy in 2 of 2 settings.")
    assert "and 47 others are better" in sentences
    assert len(sentences) < 300
    assert page.locator("table").first.bounding_box()["y"] < 300
    assert shown_rows(page) == LABELS
    assert page.locator(".opening td b").all_inner_texts() == ["79.00 ± 0.10"] * 2
    assert page.locator(f"{CURVES} .legend text").all_text_contents() == LABELS
    assert page.locator("#mine, button:visible, input:visible").count() == 0


def test_hiding_a_strategy_takes_it_out_of_tables_and_figures(visit):
    page = visit()
    drawn = page.locator('svg [data-strategy="1"]:not(.legend *):visible')
    assert drawn.count() >= 8  # in each setting a bar, its dots, a curve and its band
    page.get_by_text("Strategies shown: 50 of 50").click()
    page.get_by_label(MARKUP).uncheck()
    assert drawn.count() == 0
    assert shown_rows(page) == [label for label in LABELS if label != MARKUP]
    page.get_by_role("button", name="None").click()
    page.locator(f"{CURVES} .legend").get_by_text("联邦平均").click()
    assert shown_rows(page) == ["联邦平均"]
    # The first row that is left takes over the label of its block.
    label = page.locator("td.repeated:visible").first
    assert label.evaluate("cell => getComputedStyle(cell).color") == "rgb(28, 28, 28)"


def test_hovering_over_a_curve_reads_its_value(visit):
    page = visit()
    page.mouse.move(*marker(page, place=1, number=3))
    assert page.locator("#readout b").inner_text() == "Round: 3"
    nearest = page.locator("#readout .nearest").inner_text()
    assert nearest.split("\n") == [MARKUP, f"{accuracy(1, 3):g}"]
    assert "The nearest 10 of 50" in page.locator("#readout").inner_text()
    page.mouse.move(0, 0)
    assert page.locator("#readout").is_hidden()


def test_a_heading_sorts_down_then_up_then_back(visit):
    page = visit()
    best_first = sorted(LABELS, key=lambda label: -accuracy(LABELS.index(label), 4))
    for expected in (best_first, best_first[::-1], LABELS):
        page.locator(".opening").get_by_role("button", name="Skewed").click()
        assert shown_rows(page) == expected
    texts = [
        "–",
        "worse",
        "−3.5",
        "<0.001",
        "∞",
        "1.2e+07",
        "+10.00†",
        "[−4.0, 2]",
        "9 ± 1",
        "1e−05",
    ]
    in_order = page.evaluate("texts => texts.sort((a, b) => compare(a, b, 1, true))", texts)
    assert in_order == [texts[n] for n in (7, 2, 9, 3, 8, 6, 5, 4, 1, 0)]


def test_a_phone_gets_no_wider_page_legible_figures_and_readings_by_touch(visit):
    page = visit(**PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("document.getElementById('strategies').open = false")
    width = page.locator(CURVES).bounding_box()["width"]
    units = float(page.locator(CURVES).get_attribute("viewBox").split()[2])
    assert 7 * width / units > 8.5  # pixels of a tick's label
    page.touchscreen.tap(*marker(page, place=2, number=2))
    assert page.locator("#readout b").inner_text() == "Round: 2"
    box = page.locator("#readout").bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= 360
