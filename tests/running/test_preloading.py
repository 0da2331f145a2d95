import subprocess
import sys

from helpers import ROOT


def test_after_preloading_garbage_is_collected_again_even_if_an_import_failed():
    program = """
import gc, sys, weakref
from fedstudy.core.preloading import preload

preload(["no_such_module", "decimal"])
assert "decimal" in sys.modules and gc.get_freeze_count()

class Cycle: ...
garbage = Cycle()
garbage.itself = garbage
watched = weakref.ref(garbage)
del garbage
kept = [[] for _ in range(10_000)]
assert watched() is None
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT / "workflow", check=True)
