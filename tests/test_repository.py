import re

import pytest
from helpers import ROOT

from fedstudy.study.attacks import ATTACKS
from fedstudy.study.dataset_kinds import DATASETS
from fedstudy.study.distributions import DISTRIBUTIONS
from fedstudy.study.schema import Experiment, Study
from fedstudy.study.strategies import STRATEGIES
from fedstudy.study.training import Training

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_conda_and_pip_pin_the_same_versions():
    conda, pip = (
        re.findall(r"\S+==\S+", (ROOT / "envs" / name).read_text())
        for name in ("conda.yaml", "requirements.txt")
    )
    assert conda == pip


def test_every_kind_and_key_is_documented():
    words = set(re.findall(r"\b\w[\w-]*", " ".join(page.read_text() for page in PAGES)))
    kinds = ATTACKS | DATASETS | DISTRIBUTIONS | STRATEGIES
    keys = {
        key for row in [*kinds.values(), Study, Experiment, Training] for key in row.model_fields
    }
    assert not (keys | set(kinds)) - words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
