"""What a private row may be combined with, the noise that `epsilon` finds, and what is shown."""

import math
import subprocess
import sys

import pytest
from helpers import ROOT, SGD, lasting, only, with_model
from madeup import made_up
from pydantic import ValidationError, create_model

from fedstudy.analysis.privacy import guarantee
from fedstudy.analysis.results import Results
from fedstudy.core.accounting import Exposure, epsilon
from fedstudy.core.errors import UserError
from fedstudy.render.findings import findings
from fedstudy.render.topics import privacy, setup, values
from fedstudy.running import stages
from fedstudy.study import private_strategies
from fedstudy.study.attacks import ATTACKS
from fedstudy.study.preaggregation import STEPS
from fedstudy.study.strategy_row import StrategyKind

LINEAR = {"training": SGD, "engine": "plain", **with_model("linear")}
SOME = {"clients": 100, "participation": 0.02}
POISSON = SOME | {"sampling": "poisson"}


def shown_epsilon(lab, **keys):
    plan = lab.plan(**keys)
    (spec,) = plan.runs.values()
    noise = spec.strategy.arguments["noise_multiplier"]
    return guarantee(plan.study, *plan.entries[0].cell[::3], "S", noise)["epsilon"]


@pytest.mark.parametrize("kind", ["dp-fixed", "dp-adaptive"])
@pytest.mark.parametrize("experiment", [{}, SOME, POISSON], ids=["all", "fixed", "poisson"])
def test_epsilon_is_spent_by_the_last_round(lab, kind, experiment):
    found = shown_epsilon(lab, **only(kind, epsilon=8), **lasting(200, **experiment), delta=1e-6)
    assert 7.95 < found <= 8


def test_a_longer_run_never_carries_on_from_a_shorter_ones_noise(lab):
    def run(results, rounds):
        return lab.run(results, **LINEAR, **only("dp-fixed", epsilon=8), **lasting(rounds))

    short, longer, at_once = run("first", 2), run("first", 4), run("second", 4)
    noise = [one["spec"]["strategy"]["arguments"]["noise_multiplier"] for one in (short, longer)]
    assert noise[1] == pytest.approx(math.sqrt(2) * noise[0], rel=1e-3)
    assert [attempt["first_round"] for attempt in longer["attempts"]] == [0]
    assert [one["loss"] for one in longer["rounds"]] == [one["loss"] for one in at_once["rounds"]]


def test_a_folder_records_the_noise_that_was_found_and_opens_again(lab):
    row = only("dp-adaptive", epsilon=4, tune={"lr": [0.01, 0.1]})
    results = Results(lab.draw(**LINEAR, **row))
    (noise,) = results.runs["noise_multiplier"]
    assert results.summary["epsilon"].item() == pytest.approx(4, abs=0.01)
    assert epsilon(noise, Exposure("fixed", 1, 2), 1e-5) <= 4
    assert results.study.strategies["S"].epsilon == 4


def test_planning_imports_the_accountant_only_to_find_a_noise(tmp_path):
    code = f"""if True:
        import sys, pathlib
        from fedstudy.planning.planner import make_plan
        study = pathlib.Path({str(ROOT)!r}, "studies/quick.yaml")
        make_plan(study, {{"results_dir": {str(tmp_path)!r}}})
        print("dp_accounting" in sys.modules)"""
    found = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "workflow", text=True)
    assert found.split()[-1] == "False"


@pytest.mark.parametrize("experiment", [SOME, POISSON], ids=["fixed", "poisson"])
def test_dropout_gets_no_credit(lab, experiment):
    row = only("dp-fixed", noise_multiplier=2)
    found = [shown_epsilon(lab, **row, **lasting(50, **experiment, dropout=p)) for p in (0, 0.9)]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("keys", "remembers"),
    [
        ({"server_optimizer": "fedadam", "finetune": {"epochs": 1}}, False),
        ({"personal": "last-layer"}, True),
        ({"client": "moon"}, True),
        ({"client": "client-momentum"}, True),
        ({"compression": "top-k"}, True),
    ],
)
def test_clients_that_remember_lose_the_credit_of_a_fixed_size_but_not_of_poisson(
    lab, keys, remembers
):
    row = only("dp-fixed", noise_multiplier=2, **keys)
    fixed, poisson = (shown_epsilon(lab, **row, **lasting(50, **own)) for own in (SOME, POISSON))
    assert fixed == epsilon(2, Exposure("fixed", 1 if remembers else 0.02, 50), 1e-5)
    assert poisson == epsilon(2, Exposure("poisson", 0.02, 50), 1e-5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (only("dp-fixed", epsilon=8, noise_multiplier=0.5), "either epsilon or noise_multiplier"),
        (only("dp-fixed", noise_multiplier=None), "either epsilon or noise_multiplier"),
        (only("dp-fixed", epsilon=8, tune={"noise_multiplier": [1]}), "either epsilon or"),
        (only("dp-fixed", tune={"epsilon": [1, 8]}), "weakest privacy"),
        (only("dp-fixed", epsilon=0), "greater than 0"),
        (only("dp-fixed", epsilon=1e9), "epsilon: .*Choose another"),
        (only("dp-adaptive", epsilon=1, clipped_count_stddev=1), "set 'clipped_count_stddev: 5.2"),
        (only("dp-adaptive-flower", epsilon=8), "epsilon: unknown key"),
    ],
)
def test_a_row_without_one_clear_amount_of_noise_is_refused(lab, row, message):
    with pytest.raises(UserError, match=message):
        lab.plan(**row)


@pytest.mark.parametrize("step", STEPS)
def test_no_preaggregation_is_allowed(lab, step):
    with pytest.raises(UserError, match="preaggregation"):
        lab.plan(**only("dp-fixed", epsilon=8, preaggregation=step), **lasting(1, clients=10))


def test_a_key_that_rows_gain_later_is_refused(monkeypatch):
    later = create_model("Later", __base__=StrategyKind, mixing=(int, 0))
    row = create_model("Row", __base__=(private_strategies.DpFixed, later))
    monkeypatch.setattr(private_strategies, "StrategyKind", later)
    assert row(kind="dp-fixed").adds_noise
    assert row(kind="dp-fixed", mixing=1, noise_multiplier=0).mixing
    with pytest.raises(ValidationError, match="no update but its own"):
        row(kind="dp-fixed", mixing=1)


@pytest.mark.parametrize("attack", ATTACKS)
def test_attackers_who_see_honest_updates_are_refused_unless_there_is_no_noise(lab, attack):
    row = {"kind": attack} | {"backdoor": {"size": 2}, "lie": {"overclaim": 9}}.get(attack, {})
    keys = {"attacks": {"A": row}, **lasting(1, clients=10)}
    assert lab.plan(**only("dp-fixed", noise_multiplier=0), **keys).runs
    if attack in ("alie", "ipm", "mimic"):
        with pytest.raises(UserError, match="voids ε"):
            lab.plan(**only("dp-fixed"), **keys)
    else:
        assert math.isfinite(shown_epsilon(lab, **only("dp-fixed"), **keys))


def contents_of(folder, experiment, **keys):
    rows = {"A": {"kind": "dp-fixed", "noise_multiplier": 1}, "B": {"kind": "dp-fixed"}}
    settings = {"datasets": {"D": {"kind": "mnist"}}, "strategies": rows, **keys}
    return stages.contents_of(made_up(folder, settings | lasting(3, **experiment)))


@pytest.mark.parametrize(
    ("experiment", "terms"),
    [
        ({}, "against that client sending a zero update, with every client in every round"),
        (SOME, "a zero update, with 2 of 100 clients sampled without replacement"),
        (POISSON, "against adding or removing that client, with Poisson sampling at rate 0.02"),
    ],
)
def test_wherever_epsilon_is_shown_so_are_its_terms(tmp_path, experiment, terms):
    contents = contents_of(tmp_path, experiment)
    (main,) = contents.experiments
    places = [
        privacy.table(main).as_text(),
        privacy.epsilon_figure(main)[0].caption,
        next(text for text, _ in findings(contents) if "ε" in text),
        *contents.results.summary["epsilon_protects"],
    ]
    for text in (" ".join(place.split()) for place in places):
        assert "one client's whole data at δ = 1e-05" in text
        assert terms in text


def test_an_experiment_that_lists_values_gives_the_terms_of_each(tmp_path):
    (main,) = contents_of(tmp_path, POISSON | {"participation": [0.02, 0.5]}).experiments
    *_, low, high = values.table(main).notes
    assert low.startswith("At 0.02, ε protects one client's whole data")
    assert "adding or removing that client, with Poisson sampling at rate 0.5" in high


def test_the_table_of_settings_gives_the_terms_of_an_epsilon_that_was_asked_for(lab):
    study = lab.plan(**only("dp-fixed", epsilon=8), **lasting(3, **POISSON)).study
    assert "one client's whole data" in " ".join(setup.table(study).notes)
    assert not setup.table(lab.plan(**only("dp-fixed")).study).notes


def test_a_stored_run_whose_attack_voids_epsilon_shows_none(tmp_path):
    contents = contents_of(tmp_path, {"clients": 10}, attacks={"none": "none", "ALIE": "alie"})
    summary = contents.results.summary
    assert (summary["epsilon"].isna() == (summary["attack"] == "ALIE")).all()
    notes = " ".join(privacy.table(contents.experiments[0]).notes)
    assert "see the honest updates" in notes
    assert "Flower" not in notes
