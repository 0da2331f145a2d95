import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from madeup import PAPER, ROOT, made_up

from fedstudy.analysis.results import Results
from fedstudy.render.formats import canvas
from fedstudy.running import stages
from fedstudy.running.outputs import declared_outputs, first_release_could_write

ROWS = {
    "Plain": {"kind": "fedavg"},
    "Tuned": {"kind": "fedavg", "tune": {"lr": [0.1, 0.2]}},
    "Private": {"kind": "dp-fixed", "noise_multiplier": 3},
    "Adaptive": {"kind": "dp-adaptive"},
    "Flower": {"kind": "dp-adaptive-flower"},
}
DISTRIBUTIONS = {
    "IID": {"kind": "iid"},
    "Mild": {"kind": "dirichlet", "alpha": 3},
    "Harsh": {"kind": "dirichlet", "alpha": 0.1},
}
ATTACKS = {"none": {"kind": "none"}, "flip": {"kind": "sign-flip"}}


def some_of(rows):
    labels = st.lists(st.sampled_from(list(rows)), min_size=1, unique=True)
    return labels.map(lambda chosen: {label: rows[label] for label in chosen})


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@settings(max_examples=4)
@given(st.integers(1, 5), some_of(DISTRIBUTIONS), some_of(ATTACKS), some_of(ROWS))
def test_declared_outputs_are_the_drawn_ones(tmp_path_factory, datasets, splits, attacks, rows):
    study = {
        "seeds": [0],
        "datasets": {f"D{n}": {"kind": "mnist"} for n in range(datasets)},
        "distributions": splits,
        "attacks": attacks,
        "strategies": rows,
        "experiments": {"a b": {"rounds": 1}, "A-B": {"rounds": 1, "datasets": ["D0"]}},
    }
    results = made_up(tmp_path_factory.mktemp("study"), study)
    declared = declared_outputs(results.study)
    assert sorted(stages.tables(results)) == sorted(declared["tables"])
    pictures = stages.contents_of(results).all_pictures
    drawn = [f"figures/{one.name}.{kind}" for one in pictures for kind in one.formats]
    assert drawn == declared["figures"]


def test_every_topic_is_drawn_as_declared_and_no_stage_writes(tmp_path):
    study = {
        "seeds": [0, 1],
        "datasets": {"D": {"kind": "mnist"}},
        "distributions": DISTRIBUTIONS,
        "attacks": ATTACKS,
        "strategies": ROWS,
        "experiments": {
            "skew": {"rounds": 1, "distributions": ["Mild", "Harsh"], "attacks": ["none"]},
            "attack": {"rounds": 1, "distributions": ["IID"], "strategies": ["Plain"]},
        },
    }
    results = made_up(tmp_path, study, noise=0.1)
    declared = declared_outputs(results.study)
    for stage in ("summary", "tables", "figures"):
        before = files_in(tmp_path)
        assert set(stages.STAGES[stage](results)) == set(declared[stage])
        assert files_in(tmp_path) == before
    topics = ("alpha-skew", "epsilon-skew", "clipping-skew", "tuning-skew", "attacks-attack")
    assert {f"figures/{topic}.pdf" for topic in topics} <= set(declared["figures"])


def test_the_papers_grid_declares_its_claims(tmp_path):
    results = made_up(tmp_path, PAPER | {"seeds": [0]})
    declared = declared_outputs(results.study)
    assert "claims.csv" in declared["summary"]
    assert set(declared["summary"]) <= files_in(tmp_path)
    assert set(stages.tables(results)) == set(declared["tables"])


def test_tall_figures_continue_and_no_panel_is_lost(tmp_path, monkeypatch):
    study = {
        "seeds": [0],
        "datasets": {f"D{n}": {"kind": "mnist"} for n in range(13)},
        "experiments": {"e": {"rounds": 1}},
    }
    monkeypatch.setattr(canvas.Panels, "finish", lambda panels, *_: panels.figure)
    pictures = stages.contents_of(made_up(tmp_path, study)).pictures
    titles = {
        picture.name: [axes.get_title() for axes in picture.draw().axes]
        for picture in pictures
        if picture.name.startswith("curves-loss")
    }
    assert titles == {
        "curves-loss-e": [f"D{n}, IID" for n in range(9)],
        "curves-loss-e.2": [f"D{n}, IID" for n in range(9, 13)],
    }


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("summary.csv", True),
        ("tables/main.tex", True),
        ("tables/scale.privacy.tex", True),
        ("figures/curves-loss-main.12.png", True),
        ("notes.csv", False),
        ("pooled.csv", False),
        ("tables/main.mine.tex", False),
        ("tables/other.tex", False),
        ("figures/accuracy-main.svg", False),
        ("figures/accuracy-main-edited.pdf", False),
    ],
)
def test_the_first_releases_files_are_told_from_the_users(path, expected):
    study = Results(ROOT / "results" / "reference").study
    assert first_release_could_write(study, path) == expected


def test_declaring_outputs_imports_nothing_heavy():
    script = (
        "import sys, fedstudy.running.outputs, fedstudy.render.final_message;"
        "print({'pandas', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "workflow")
    assert printed.strip() == b"set()"


def test_render_never_imports_replication():
    for path in (ROOT / "workflow" / "fedstudy" / "render").rglob("*.py"):
        assert "fedstudy.replication" not in path.read_text(encoding="utf-8")
