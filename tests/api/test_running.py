import os
import subprocess
import sys

import nbformat
import pytest
from helpers import ROOT, SLOW, with_model, write_npz
from nbclient import NotebookClient

import fedstudy

SCRIPT = """
import numpy as np, fedstudy
from pathlib import Path

study = {
    "datasets": {"D": {"kind": "npz", "path": Path("d.npz"), "model": "linear"}},
    "strategies": {"Bad": "slow.py:Broken"},
    "experiments": {"main": {"clients": np.int64(3), "rounds": 1}},
}
try:
    fedstudy.run(study, seeds=range(1), cores=1, quiet=True)
except fedstudy.RunsFailedError as error:
    print(error.results, error)
"""
CELLS = [
    "import fedstudy",
    """results = fedstudy.run({
        "name": "mine", "seeds": [0], "experiments": {"main": {"clients": 2, "rounds": 1}},
        "datasets": {"D": {"kind": "npz", "path": "d.npz", "model": "linear"}},
    })""",
    "results.summary",
    "results.figures['accuracy-main']",
    "results.model(strategy='FedAvg', seed=0)",
]


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "workflow")}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def test_importing_fedstudy_imports_no_library():
    program = (
        "import sys; before = set(sys.modules); import fedstudy; print(*{*sys.modules} - before)"
    )
    imported = {name.partition(".")[0] for name in python(ROOT, "-c", program).split()}
    assert imported - sys.stdlib_module_names == {"fedstudy"}


def test_a_script_without_a_main_guard_runs_a_plugin_and_learns_what_failed(lab, tmp_path):
    earlier = lab.draw(name="study", **with_model("linear"))
    (tmp_path / "slow.py").write_text(SLOW)
    (tmp_path / "script.py").write_text(SCRIPT)
    output = python(tmp_path, "script.py")
    assert output.startswith("None not all of results/study could be made.\nFailed: run")
    assert "out of biscuits" in output
    with pytest.warns(UserWarning, match="holds earlier results"):
        fedstudy.load(earlier)
    assert not list(tmp_path.glob(".fedstudy*"))


def test_a_notebook_shows_progress_a_table_a_figure_and_a_model(tmp_path, monkeypatch):
    write_npz(tmp_path / "d.npz")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "workflow"))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    _, run, summary, figure, model = (cell.outputs for cell in notebook.cells)
    printed = "".join(output.text for output in run)
    assert "Progress: 0 of 1 run done" in printed
    assert "Results are in results/mine" in printed
    assert "<td>FedAvg</td>" in summary[0].data["text/html"]
    assert len(figure[0].data["image/png"]) > 5000
    assert "Linear(in_features=784" in model[0].data["text/plain"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("mnst", r"^datasets > D > kind: unknown kind 'mnst'"),
        ({"kind": "npz", "path": "gone.npz"}, r"^datasets > D: .*gone\.npz does not exist"),
        ({"kind": "mnist", "model": len}, "save code or data in a file"),
    ],
)
def test_a_mistake_in_a_dictionary_names_its_keys(tmp_path, monkeypatch, row, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fedstudy.UserError, match=message):
        fedstudy.run({"datasets": {"D": row}})
    assert not list(tmp_path.glob(".fedstudy*"))
