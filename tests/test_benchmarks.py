"""The benchmarks still fit the package. Nothing is timed here."""

import importlib
from dataclasses import replace

from helpers import ROOT, write_npz

from fedstudy.planning.records import finished_record


def test_fedstudy_and_the_plain_loop_both_learn_a_case(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    names = ("cases", "ours", "plain", "preparation")
    cases, ours, plain, preparation = map(importlib.import_module, names)
    case = replace(cases.CASES["mlp-100-clients"], clients=4, participation=0.5)
    write_npz(tmp_path / "d.npz")
    study = preparation._study(case, {"kind": "npz", "path": "d.npz"}, rounds=3)
    run = preparation._planned(study, "data", tmp_path)
    ours.do(run.job, run.data)
    record = finished_record(run.job.layout.cache, run.job.spec.name)
    theirs = plain.rounds(case, cases.load_data(*run.data))
    assert record["rounds"][-1]["accuracy"] > 0.9
    assert [next(theirs) for _ in range(3)][-1] > 0.9
