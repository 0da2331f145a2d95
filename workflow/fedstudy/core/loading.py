"""Import what a spec names."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.specs import Part

# In a job's snapshot, plug-ins lie beside the package, each in a folder named by its digest.
PLUGINS = Path(__file__).resolve().parents[2] / "plugins"


def load_part(part: Part) -> Any:
    if not part.plugin:
        return getattr(importlib.import_module(part.module), part.name)
    alias = f"fedstudy_plugin_{part.code}"  # so that a file may be called model.py or random.py
    if alias not in sys.modules:
        sys.path.insert(0, str(PLUGINS / part.code / "imported"))
        found = importlib.util.spec_from_file_location(alias, PLUGINS / part.code / part.module)
        assert found is not None and found.loader is not None
        sys.modules[alias] = importlib.util.module_from_spec(found)
        found.loader.exec_module(sys.modules[alias])
    if not hasattr(sys.modules[alias], part.name):
        raise UserError(f"{part.module} defines no '{part.name}'")
    return getattr(sys.modules[alias], part.name)
