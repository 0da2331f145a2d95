"""The committed specification analysis, and the default study that it chose."""

import pandas as pd
import pytest
from helpers import ROOT
from ruamel.yaml import YAML

from fedstudy.analysis.results import Results
from fedstudy.core.locations import REFERENCE, SPECIFICATIONS
from fedstudy.replication.article.open_settings import departures, open_settings
from fedstudy.replication.article.search import published_search
from fedstudy.replication.roles import find_roles
from fedstudy.running import stages
from fedstudy.study.schema import Study

pytestmark = pytest.mark.xdist_group("published search")


@pytest.fixture(scope="module")
def results():
    return Results(SPECIFICATIONS)


def bundled(path):
    return Study.model_validate(YAML(typ="safe").load(ROOT / path))


def test_the_default_study_has_the_chosen_values_and_all_that_the_paper_states():
    study = bundled("config.yaml")
    roles = find_roles(study)
    assert open_settings(study, roles) == published_search().chosen
    assert list(departures(study, roles)) == []


def test_the_choice_is_tested_on_seeds_that_played_no_part_in_it():
    assert not set(bundled("studies/replication.yaml").seeds) & set(published_search().seeds)


def test_the_reference_is_recognised_as_the_first_guess():
    study = Results(REFERENCE).study
    assert open_settings(study, find_roles(study)) == published_search().first_guess


def test_todays_code_judges_the_published_runs_as_published(results):
    judged_again = stages.summary(results)["specifications.csv"]
    assert judged_again == (SPECIFICATIONS / "specifications.csv").read_bytes()


def test_the_chosen_patterns_follow_from_the_last_rounds_by_plain_arithmetic(results):
    chosen = results.read("specifications").query("chosen").set_index("claim")
    experiment, rows = chosen["specification"].iloc[0].split(": ")
    momentum, adam, adagrad, proximal = rows.replace("FedProx 0", "FedAvg").split(", ")
    last = pd.read_csv(SPECIFICATIONS / "rounds.csv").query("round == 25")
    last = last[last["experiment"] == experiment]
    means = 100 * last.pivot_table("accuracy", "strategy", ["distribution", "dataset"])
    fedavg_on_iid = means.loc["FedAvg", "IID"]
    means = means.loc[["FedAvg", "FedMedian", "DP (Flower)", momentum, adam, adagrad, proximal]]

    lead_over_dp = means.drop("DP (Flower)") - means.loc["DP (Flower)"]
    iid = means["IID"]
    cells = {
        "non-iid-lowers-accuracy": iid > means["non-IID"],
        "dp-far-behind": lead_over_dp > 10,
        "fedavgm-good-on-iid": iid.loc[momentum] - fedavg_on_iid > -2,
        "fedavgm-drops-on-non-iid": (iid - means["non-IID"]).loc[momentum] > 2,
    }
    for claim, is_shown in cells.items():
        counted = [is_shown.to_numpy().sum(), is_shown.size]
        assert chosen.loc[claim, ["cells_shown", "cells"]].tolist() == counted


def test_it_is_under_three_megabytes():
    assert sum(path.stat().st_size for path in SPECIFICATIONS.rglob("*.*")) < 3_000_000
