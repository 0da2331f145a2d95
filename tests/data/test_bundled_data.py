"""The bundled studies and plug-ins that read data of their own."""

from statistics import fmean

import pytest
from helpers import ROOT

from fedstudy.planning.planner import make_plan


def test_flambys_fedadam_ends_where_they_published(lab):
    smaller = {"seeds": [0, 1], "experiments": {"main": {"strategies": ["FedAdam"]}}}
    places = {"results_dir": lab.folder / "results", "device": "cpu"}
    plan = make_plan(ROOT / "studies/check-flamby.yaml", smaller | places).plan
    accuracies = [fmean(record["final"]["test_accuracy"]) for record in lab.records(plan)]
    assert fmean(accuracies) == pytest.approx(0.726, abs=2 * 0.014)


def test_speakers_with_enough_text_become_clients(lab):
    speeches = {"Puck": "over hill " * 81, "PUCK": "over dale " * 81, "Snug": "roar"}
    lab.write("play.txt", "\n\n".join(f"{name}:\n{lines}" for name, lines in speeches.items()))
    row = {"kind": f"{ROOT}/studies/plugins/plays.py:speakers", "task": "next-token"}
    datasets = {"D": row | {"path": str(lab.folder / "play.txt")}}
    source = lab.plan(datasets=datasets, experiments={"main": {}}).sources["D"]
    assert (source.client_names, source.shape, source.examples) == (["PUCK"], (80,), 16)
