"""A key covers all that a plug-in reads, and nothing else."""

import shutil
import sys

import numpy as np
import pytest
from helpers import Lab, lasting, numbers, only, with_model

from fedstudy.core.errors import UserError
from fedstudy.core.source import PackageSource, parse
from fedstudy.planning import planner
from fedstudy.planning.expansion import SIMULATION
from fedstudy.planning.records import finished_record
from fedstudy.training.engines.choice import GPU_MODULE

MODEL = """
import importlib, json, os, sys
from pathlib import Path
import numpy as np
from torch import nn

HERE = Path(__file__).parent

def model(shape, classes):
    {}
    return nn.Sequential(nn.Flatten(), nn.Linear(784, classes))
"""
LATE = """
from pathlib import Path
from fedstudy.training.client import Client

class Late(Client):
    def update(self, weights):
        by = 1
        if self.round == 2:
            {}
        return {{name: by * weight for name, weight in weights.items()}}
"""
APP = with_model("app/net.py:model")


def keys(lab, **study):
    return set(lab.plan(**study).runs)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("from app.helper import X", "app/helper.py"),
        ("from .helper import X", "app/helper.py"),
        ("import helper", "app/helper.py"),
        ("import beside", "beside.py"),
        ("importlib.import_module('app.' + 'helper')", "app/helper.py"),
        ("sys.path.insert(0, str(HERE.parent / 'lib')); import far", "lib/far.py"),
        ("open('value.txt').read()", "value.txt"),
        ("(HERE / 'value.txt').read_text()", "app/value.txt"),
        ("os.close(os.open(HERE / 'value.txt', os.O_RDONLY))", "app/value.txt"),
        ("np.memmap(HERE / 'value.bin')", "app/value.bin"),
        ("open('value.txt', 'r+').read()", "value.txt"),
        ("os.makedirs('old', exist_ok=True); open('old/value').read()", "old/value"),
        ("[p.read_text() for p in (HERE / 'many').glob('*')]", "app/many/a.txt"),
    ],
)
@pytest.mark.parametrize("is_package", [True, False])
def test_a_key_follows_what_a_plugin_reads(lab, monkeypatch, line, file, is_package):
    monkeypatch.chdir(lab.folder)
    lab.write("app/net.py", MODEL.format(line))
    lab.write("app/__init__.py" if is_package else "app/other.py", "")
    lab.write(file, "X = 1\n")
    before = keys(lab, **APP)
    lab.write(file, "X = 2\n")
    assert keys(lab, **APP) != before


@pytest.mark.parametrize(
    "line",
    ["(HERE / 'extra').exists()", "os.path.isfile(HERE / 'extra')", "os.access(HERE / 'extra', 0)"],
)
def test_a_key_follows_a_file_that_a_plugin_only_looks_for(lab, line):
    lab.write("app/net.py", MODEL.format(line))
    before = keys(lab, **APP)
    lab.write("app/extra", "")
    assert keys(lab, **APP) != before


def test_a_plugins_temporary_files_are_in_no_key(lab):
    line = "import tempfile, torch; f = tempfile.mkdtemp() + '/f'; torch.save(1, f); torch.load(f)"
    lab.write("app/net.py", MODEL.format(line))
    assert keys(lab, **APP) == keys(lab, **APP)


def test_a_key_follows_nothing_else(lab, tmp_path_factory):
    lab.write(
        "app/net.py", MODEL.format("import helper; (HERE / 'log').write_text(str(os.getpid()))")
    )
    lab.write("app/helper.py", "X = 1\nprint('one', X)\n")
    before = keys(lab, **APP)
    lab.write("app/helper.py", '"""Why."""\nX = (1)  # why\nprint(f"two", X)\n')
    lab.write("app/unused.py", "X = 2\n")
    assert keys(lab, **APP) == before
    moved = Lab(shutil.copytree(lab.folder, tmp_path_factory.mktemp("moved") / "here"))
    assert keys(moved, **APP) == before


def test_weights_that_native_code_loads_are_in_the_key(lab):
    """ctypes reads the file here, as safetensors or h5py would, where no audit hook sees it."""
    lab.write(
        "app/net.py",
        """
        import ctypes, pathlib
        from torch import nn

        def model():
            layer, libc = nn.Linear(784, 3), ctypes.CDLL(None)
            file = libc.open(bytes(pathlib.Path(__file__).with_name("bias")), 0)
            libc.read(file, ctypes.c_void_p(layer.bias.data_ptr()), 12)
            return nn.Sequential(nn.Flatten(), layer)
        """,
    )
    found = []
    for value in (1, 2, 1):
        np.full(3, value, "f").tofile(lab.folder / "app/bias")
        found.append(keys(lab, **APP))
    assert found[0] == found[2] != found[1]


def test_the_version_of_a_package_that_a_plugin_uses_is_in_its_key(lab, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(lab.folder / "site"), *sys.path])
    lab.write("app/net.py", MODEL.format("import tabulate"))
    before, built_in = keys(lab, **APP), keys(lab)
    lab.write("site/tabulate-99.dist-info/METADATA", "Name: tabulate\nVersion: 99\n")
    assert keys(lab, **APP) != before
    assert keys(lab) == built_in


@pytest.mark.parametrize(
    ("line", "file", "text"),
    [
        ("by = float(Path(__file__).with_name('by.txt').read_text())", "by.txt", "{}"),
        ("from by import by", "by.py", "by = {}"),
    ],
)
def test_what_is_first_read_in_a_later_round_counts_too(lab, line, file, text):
    lab.write("late.py", LATE.format(line))
    row = only("fedavg", client="late.py:Late")
    results = []
    for by in (0.5, 0.9):
        lab.write(file, text.format(by))
        results.append(numbers(lab.run(**row)))
        assert results[-1] == numbers(lab.run(f"fresh {by}", **row))
    assert results[0] != results[1]
    assert numbers(lab.run(**row, **lasting(3)))[:3] == results[1]  # not resumed from the old value
    lab.write(file, text.format(0.5))
    plan = lab.plan(**row)
    assert numbers(finished_record(plan.cache, plan.entries[0].run)) == results[0]


def test_a_job_runs_the_planned_source_and_refuses_a_changed_file(lab):
    lab.write("app/net.py", MODEL.format("import helper; (HERE / 'value').read_text()"))
    for name in ("app/helper.py", "app/value"):
        lab.write(name, "")
    plan, other = lab.plan(**APP), lab.plan(**APP, seeds=[1])
    for name in ("app/helper.py", "app/net.py"):
        lab.write(name, "raise ValueError")
    assert lab.records(plan)[0]["reads"].keys().isdisjoint(["module:<study>/app/helper.py"])
    lab.write("app/value", "changed")
    with pytest.raises(UserError, match="app/value changed after the study was planned"):
        lab.records(other)


def test_a_run_that_used_the_gpus_code_follows_it(lab, monkeypatch):
    plan = lab.plan()
    lab.records(plan)
    package = PackageSource()
    record = plan.cache.record(plan.entries[0].run)
    read = f'"reads": {{"fedstudy:{GPU_MODULE}": "{package.digest(GPU_MODULE)}"}}'
    edited = PackageSource()
    edited.files["fedstudy/training/engines/gpu/graphs.py"] += b"x = 1\n"
    monkeypatch.setattr(planner, "PackageSource", lambda: edited)
    assert keys(lab) == set(plan.runs)
    record.write_text(record.read_text().replace('"reads": {}', read))
    assert keys(lab) != set(plan.runs)


@pytest.mark.parametrize("formula", [b".lr_decay ** ", b".poisson_rate * "])
def test_the_formulas_for_a_rounds_rate_and_mean_size_are_in_the_key(formula):
    edited = PackageSource()
    for name, source in edited.files.items():
        edited.files[name] = source.replace(formula, formula + b"2 * ")
    assert edited.digest(SIMULATION) != PackageSource().digest(SIMULATION)


def test_a_plugin_that_builds_on_our_strategy_follows_its_code(lab):
    lab.write("mine.py", "from fedstudy.strategies.scaffold import Scaffold\n")
    (reads,) = lab.plan(**only("mine.py:Scaffold")).reads.values()
    module = "fedstudy.strategies.scaffold"
    edited = PackageSource()
    edited.files["fedstudy/strategies/common.py"] += b"x = 1\n"
    assert reads[f"fedstudy:{module}"] == PackageSource().digest(module) != edited.digest(module)


def test_two_plugins_of_one_run_cannot_silently_share_a_helpers_name(lab):
    for folder in "ab":
        lab.write(f"{folder}/net.py", MODEL.format("pass") + "import helper\n")
        lab.write(f"{folder}/helper.py", f"x = '{folder}'\n")
    with pytest.raises(UserError, match=r"different files called helper\.py"):
        lab.plan(**with_model("a/net.py:model"), **only("fedavg", client="b/net.py:model"))


def test_a_syntax_error_is_named_with_its_line(lab):
    lab.write("app/net.py", MODEL.format("import helper"))
    lab.write("app/helper.py", "\nx = = 2\n")
    with pytest.raises(UserError, match=r"helper\.py, line 2"):
        lab.plan(**APP)


def test_a_digest_is_the_same_in_every_version_of_python():
    """The expected value was also obtained with Python 3.13."""
    source = b"""
class A(B, metaclass=M):
    async def f(self, a, /, *b, c: int = 1, **d) -> None:
        x = f"{a!r:>{c}} {b[0]:.2f}" f'{d["k"]=}' "tail" + u"\\u00e9" + f""
        match x:
            case {"k": [1, *rest]} if (y := 1e-3): return lambda: (yield)
"""
    assert parse(source, "a.py").digest == "06f1a0434b4702fcf0a4"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = False"),
        ("x = ''", "x = None"),
        ("print(a.pop())", "print(a)"),
        ("raise A('x')", "raise B('x')"),
        ("y = log('a')", "y = log('b')"),
        ("x = f'a{b}'", "x = f'c{b}'"),
        ("torch.log(x, out='a')", "torch.log(x, out='b')"),
    ],
)
def test_a_change_that_could_matter_changes_a_digest(first, second):
    assert parse(first.encode(), "a.py").digest != parse(second.encode(), "a.py").digest
