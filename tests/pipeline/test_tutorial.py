"""The tutorial's files and commands, exactly as the page gives them."""

import os
import re
import subprocess

from helpers import ROOT, require
from warm_python import warm_python

from fedstudy.analysis.results import read_csv

PAGE = (ROOT / "docs/tutorial.md").read_text()


def test_it_leads_from_a_csv_file_to_a_table_in_a_paper(tmp_path):
    require("latexmk", "pdftotext")
    for name, text in re.findall(r"Save this as `(.*?)`.*?```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    script = f'fedstudy() {{ "{warm_python()}" -P -m fedstudy "$@"; }}\n{commands}'
    environment = os.environ | {"CLONE": str(ROOT), "PYTHONPATH": str(ROOT / "workflow")}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)

    printed = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "paper.pdf", "-"], text=True
    )
    summary = read_csv(tmp_path / "results/heart/summary.csv")
    assert summary["strategy"].tolist() == ["FedAvg", "FedAdam", "Ours"]
    assert (summary["accuracy_mean"] > 0.7).all()
    for row in summary.itertuples():
        assert re.search(rf"{row.strategy} +{100 * row.accuracy_mean:.2f} ±", printed)
