import re

import pytest
from helpers import fedstudy, lasting, numbers, study, write_study

from fedstudy.commands.debug import debug
from fedstudy.core.errors import UserError

MINE = """
import numpy as np
from fedstudy.training.client import Client
print("imported")

class Mine(Client):
    scale: float = 1.0

    def objective(self, model, inputs, targets):
        loss = self.scale * super().objective(model, inputs, targets)
        self.metrics["seen"] = self.config["momentum"] + 7
        return loss

class Stopping(Client):
    def objective(self, model, inputs, targets):
        breakpoint()
        raise ValueError("no biscuits")

def data():
    return dict(np.load(__file__.replace("mine.py", "d.npz")))
"""
NOTHING = dict.fromkeys(
    ["strategy", "dataset", "distribution", "attack", "experiment", "seed", "rounds"]
) | {"point": 1}


def test_a_debugged_run_is_the_studys_own_and_stores_nothing(lab, capsys):
    lab.write("mine.py", MINE)
    mine = {"kind": "fedavg", "client": "mine.py:Mine", "tune": {"client.scale": [1, 0.0, 3]}}
    keys = {
        "seeds": [0, 5],
        "engine": "plain",
        "training": {"optimizer": "sgd", "batch_size": 16},
        "datasets": {"D": {"kind": "mine.py:data", "model": "linear"}},
        "strategies": {"First": "fedavg", "Mine": mine},
    }
    plan = lab.plan("elsewhere", **keys)
    *_, record = lab.records(plan)
    capsys.readouterr()
    asked = NOTHING | {"strategy": "Mine", "seed": 5, "point": 3}
    debug(lab.folder / "s.yaml", {"results_dir": lab.folder / "results"}, asked)
    output = capsys.readouterr().out
    assert "main / D / IID / none / Mine / client.scale=3 / seed 5" in output
    assert re.findall(r"loss ([\d.]+)", output)[0] == f"{numbers(record)[0][1]:.4f}"
    assert f"accuracy {numbers(record)[-1][0]:.2%}  loss {numbers(record)[-1][1]:.4f}" in output
    assert "seen 7" in output
    assert output.count("imported") == 1
    assert not (lab.folder / "results").exists()


def test_a_breakpoint_stops_in_the_users_own_file_and_an_error_keeps_its_traceback(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    write_study(tmp_path, study(strategies={"S": {"kind": "fedavg", "client": "mine.py:Stopping"}}))
    typed = "p tuple(inputs.shape)\ncontinue\np len(targets) * 100\nquit\n"
    output = fedstudy(tmp_path, "debug", "s.yaml", "--pdb", typed=typed, code=1)
    assert f"> {tmp_path}/mine.py(17)objective()" in output
    assert "(16, 1, 28, 28)" in output
    assert "1600" in output
    assert f'File "{tmp_path}/mine.py", line 17, in objective' in output
    assert {path.name for path in tmp_path.iterdir()} == {"mine.py", "s.yaml", "d.npz"}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"strategy": "FedAvgg"}, "Did you mean 'FedAvg'"),
        ({"strategy": "B", "experiment": "main"}, "no experiment has all of main, B"),
        ({"point": 2}, "has only 1"),
    ],
)
def test_a_cell_that_the_study_lacks(tmp_path, asked, message):
    rows = {"FedAvg": "fedavg", "B": "fedavg"}
    path = write_study(tmp_path, study(strategies=rows, **lasting(1, strategies=["FedAvg"])))
    with pytest.raises(UserError, match=message):
        debug(path, {}, NOTHING | asked)
