import ast
import re

import jsonschema
import pytest
from helpers import ROOT
from ruamel.yaml import YAML

from fedstudy.core.locations import PACKAGE, bundled_studies
from fedstudy.core.source import parse
from fedstudy.study.reference import generated_files, json_schema, reference_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_conda_and_pip_pin_the_same_versions():
    conda, pip = (
        re.findall(r"\S+==\S+", (ROOT / "envs" / name).read_text())
        for name in ("conda.yaml", "requirements.txt")
    )
    assert conda == pip


def test_the_key_reference_and_the_json_schema_are_current():
    for path, text in generated_files().items():
        assert (ROOT / path).read_text() == text, "run python -m fedstudy.study.reference"


def test_every_key_has_a_line_of_help():
    assert "| None |" not in reference_page()


@pytest.fixture(scope="module")
def validator():
    schema = json_schema()
    cls = jsonschema.validators.validator_for(schema)
    cls.check_schema(schema)
    return cls(schema)


@pytest.mark.parametrize("path", bundled_studies().values(), ids=lambda path: path.stem)
def test_the_json_schema_accepts_each_bundled_study(validator, path):
    validator.validate(YAML(typ="safe").load(path))


@pytest.mark.parametrize("row", [{"kind": "mnst"}, {"kind": "mnist", "men": 0.5}])
def test_the_json_schema_refuses_a_slip(validator, row):
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({"datasets": {"D": row}})


def test_imports_run_one_way():
    """The order is that of the layout in the docs."""
    layout = (ROOT / "docs/architecture.md").read_text().partition("  fedstudy/\n")[2]
    order = re.findall(r"(?m)^    (\w+)", layout.partition("```")[0])
    for path in PACKAGE.glob("*/**/*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        imports = parse(path.read_bytes(), path.name).imports
        used = {name.split(".")[1] for name in imports if name.startswith("fedstudy.")}
        assert used <= set(order[: order.index(own) + 1]), path
        assert own != "training" or "flwr" not in imports, path


def test_every_public_class_has_a_docstring():
    bare = [
        f"{path.name}: {node.name}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert not bare


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
