import pytest

from fedstudy.core.errors import UserError
from fedstudy.planning.code import Code


def test_a_plugins_digest_follows_what_it_imports_and_nothing_else(tmp_path):
    files = {
        "mine.py": "import os\nfrom tools import a\n",
        "tools/__init__.py": "",
        "tools/a.py": "def f():\n    from . import b\n",
        "tools/b.py": "x = 1\n",
        "unused.py": "x = 1\n",
    }
    (tmp_path / "tools").mkdir()

    def digest(changes):
        for name, source in (files | changes).items():
            (tmp_path / name).write_text(source)
        return Code(tmp_path).part("mine.py:X").code

    assert digest({"unused.py": "x = 2\n", "tools/b.py": '"""Why."""\nx = (1)  # why\n'}) == digest(
        {}
    )
    assert digest({"tools/b.py": "x = 2\n"}) != digest({})
    with pytest.raises(UserError, match=r"tools/b\.py, line 2"):
        digest({"tools/b.py": "\nx = = 2\n"})


def test_two_plugins_cannot_silently_share_a_helpers_name(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text("import helper\n")
        (tmp_path / folder / "helper.py").write_text(f"x = '{folder}'\n")
    code = Code(tmp_path)
    code.part("a/mine.py:X")
    with pytest.raises(UserError, match=r"different files called helper\.py"):
        code.part("b/mine.py:X")


def test_a_plugin_that_builds_on_our_strategy_follows_its_code(tmp_path):
    (tmp_path / "mine.py").write_text("from fedstudy.strategies.scaffold import Scaffold\n")
    edited = Code(tmp_path)
    edited.files["fedstudy/strategies/common.py"] += b"x = 1\n"
    assert edited.part("mine.py:X").code != Code(tmp_path).part("mine.py:X").code
