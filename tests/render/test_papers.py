"""Tables and figures in a two-column paper of the user's own."""

import io
import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import require
from hypothesis import given
from hypothesis import strategies as st
from madeup import draw, made_up
from matplotlib.text import Text

from fedstudy.core.files import write
from fedstudy.render.formats import fonts
from fedstudy.render.formats.bands import MOST_BAND_POINTS, plot_band
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.table import Table, texts
from fedstudy.render.outline import COLUMN_HEIGHT
from fedstudy.running.stages import contents_of

STUDY = {
    "seeds": [0, 1],
    "datasets": {"D": {"kind": "mnist"}},
    "strategies": {"A": {"kind": "fedavg"}, "B & c": {"kind": "fedavg"}},
    "experiments": {"main": {"rounds": 2}},
}
PRICES = {"kind": "table", "path": "p.csv", "label": "price", "task": "regression"}
CJK = {
    "name": "研究",
    "strategies": {"联邦平均": {"kind": "fedavg"}, "ひらがな": {"kind": "fedavg"}},
    "experiments": {"規模": {"rounds": 1, "clients": [2, 3]}},
}
DOCUMENT = r"""\documentclass[conference]{IEEEtran}
\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}
\begin{document}
Tables \ref{tab:one:main.methods} and \ref{tab:two_é (b):main.methods}.
\input{one/tables/main.methods}\input{two/tables/main.methods}
\begin{table}\caption{Mine}\input{two/tables/main.methods.tabular}\end{table}
\begin{figure}\includegraphics{one/figures/curves-accuracy-main.column.pdf}\end{figure}
\end{document}"""


def rising(labels, number):
    return {"accuracy": number / 2 * (1 if labels["strategy"] == "A" else 0.9)}


def picture_of(results, name):
    return next(one for one in contents_of(results).all_pictures if one.name == name)


def as_saved(picture):
    """The figure as it is once its files are written."""
    figures = []
    Picture("f", "", lambda: figures.append(picture.draw()) or figures[0], formats=()).files()
    return figures[0]


def text_of(pdf):
    return subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode()


@pytest.fixture
def cjk_font():
    require("fc-list", "pdftotext", "latexmk")
    if not subprocess.check_output(["fc-list", ":charset=8054 3072"]):
        require("a font for Chinese and Japanese")


def test_two_studies_go_into_one_two_column_paper(tmp_path):
    require("latexmk", "pdftotext")
    for folder, name in (("two", "two_é (b)"), ("one", "one")):
        results = made_up(tmp_path / folder, STUDY | {"name": name}, rising)
        draw(results, "tables")
    for name, content in picture_of(results, "curves-accuracy-main.column").files().items():
        write(results.folder / name, content)
    (tmp_path / "mine.tex").write_text(DOCUMENT, encoding="utf-8")
    command = ["latexmk", "-norc", "-pdf", "-interaction=nonstopmode", "mine"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "mine.log").read_text(errors="replace")
    assert not re.findall(r"multiply.defined|undefined references|Overfull \\hbox \([1-9]", log)
    text = text_of((tmp_path / "mine.pdf").read_bytes())
    assert "Tables I and II." in text
    assert text.count("90.00") == 3
    bare = (tmp_path / "two/tables/main.methods.tabular.tex").read_text()
    assert re.fullmatch(r"(%.*\n)+\\begin\{tabular\}(?s:.*)\\end\{tabular\}%\n", bare)


@pytest.mark.parametrize("topic", ["accuracy", "curves-accuracy"])
def test_a_columns_figure_fits_and_keeps_the_size_of_its_text(tmp_path, topic):
    many = {
        "seeds": [0],
        "datasets": {f"CIFAR-{n} (JPEG)": {"kind": "mnist"} for n in range(3)},
        "distributions": {f"Heterogeneously-{n}": {"kind": "iid"} for n in range(4)},
        "strategies": {f"Strategy {n}": {"kind": "fedavg"} for n in range(5)},
    }
    results = made_up(tmp_path, STUDY | many, rising)
    figure = as_saved(picture_of(results, f"{topic}-main.column"))
    assert figure.get_figwidth() == 3.5
    assert figure.get_figheight() < COLUMN_HEIGHT + 0.5
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 6
    for part in [*figure.legends, *(axes.title for axes in figure.axes)]:
        assert 0 <= part.get_window_extent().x0 < part.get_window_extent().x1 <= figure.bbox.x1
    for axes in figure.axes:
        names = [name.get_window_extent() for name in axes.get_xticklabels()]
        assert all(name.count_overlaps(names) == 1 for name in names)


def test_accuracy_axes_end_at_100_and_hold_their_numbers(tmp_path):
    results = made_up(tmp_path, STUDY, rising)
    for name in ("accuracy-main", "curves-accuracy-main", "accuracy-main.column"):
        [axes] = as_saved(picture_of(results, name)).axes
        assert axes.get_ylim() == (0, 100)
        assert all(text.get_window_extent().y1 <= axes.bbox.y1 for text in axes.texts)
    assert [text.get_text() for text in axes.texts] == ["100.0", "90.0"]


def test_each_panel_of_mixed_metrics_names_its_own(tmp_path):
    def row(labels, _):
        return {"score": 250 if labels["dataset"] == "P" else 0.5}

    results = made_up(tmp_path, STUDY | {"datasets": STUDY["datasets"] | {"P": PRICES}}, row)
    for name in ("accuracy-main", "curves-accuracy-main", "clients-main"):
        figure = picture_of(results, name).draw()
        assert [axes.get_ylabel() for axes in figure.axes] == ["Accuracy (%)", "RMSE"]
        assert figure.get_supylabel() == ""


@given(st.integers(1, 700), st.integers(0, 99))
def test_a_band_spans_the_seeds_however_long_it_is(rounds, seed):
    class Recorder:
        def plot(self, x, y, *_, **__):
            self.line = y

        def fill_between(self, *band, **_):
            self.band = band

    values = np.random.default_rng(seed).normal(size=(3, rounds))
    axes = Recorder()
    x = pd.Series(np.tile(np.arange(rounds), 3))
    plot_band(axes, x, pd.Series(values.ravel()), {"color": "red"})
    places, low, high = axes.band
    np.testing.assert_allclose(axes.line, values.mean(axis=0))
    assert (places[0], places[-1]) == (0, rounds - 1)
    assert (low.min(), high.max()) == (values.min(), values.max())
    assert len(places) <= MOST_BAND_POINTS + 1


def test_the_svg_holds_the_curves_values_and_any_text(tmp_path):
    def row(labels, number):
        return {"loss": np.inf if labels["seed"] == 1 and number == 2 else 1 + labels["seed"]}

    study = STUDY | {"strategies": {"<a>&\uffff": {"kind": "fedavg"}}}
    picture = picture_of(made_up(tmp_path, study, row), "curves-loss-main")
    with pytest.warns(UserWarning, match="missing from font"):
        svg = ElementTree.parse(io.BytesIO(picture.files()["figures/curves-loss-main.svg"]))
    panel = json.loads(svg.find(".//*[@data-curves]").get("data-curves"))
    assert (panel["xs"], panel["curves"][0]["values"]) == (["0", "1", "2"], "1.5 1.5 –")
    assert "<a>&\ufffd" in svg.getroot().itertext()


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_and_japanese_use_an_installed_font(tmp_path, cjk_font):
    results = made_up(tmp_path, STUDY | CJK)
    for stage in ("tables", "figures", "paper"):
        draw(results, stage)
    for pdf in ("figures/values-experiment.column.pdf", "paper.pdf"):
        text = "".join(text_of((tmp_path / pdf).read_bytes()).split())
        assert "联邦平均" in text
        assert "ひらがな" in text
        assert "U+" not in text


def test_without_such_a_font_the_pdf_gives_code_points(tmp_path, monkeypatch):
    require("latexmk", "pdftotext")
    monkeypatch.setattr(fonts, "fonts_for", lambda _: [])
    results = made_up(tmp_path, STUDY | CJK)
    draw(results, "tables")
    with pytest.warns(UserWarning, match="missing from font"):
        draw(results, "figures")
    draw(results, "paper")
    assert "[U+7814][U+7A76]" in text_of((tmp_path / "paper.pdf").read_bytes())


def test_wide_letters_line_up_in_the_terminal():
    table = Table("t", "", ["Name", "N"], [[texts("联邦", 1), texts("abcde", 2)]], labels=1)
    assert table.as_text().splitlines()[2:] == ["联邦   1", "abcde  2"]
