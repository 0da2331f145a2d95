import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from madeup import made_up, tables_of, write_csv
from scipy import stats

from fedstudy.analysis.results import read_csv
from fedstudy.analysis.statistics import Estimate, holm


def summary_of(folder, finals, **keys):
    """`finals` maps strategies to each seed's accuracy, reached in even steps over four rounds."""

    def row(labels, number):
        final = finals[labels["strategy"]][labels["seed"]]
        return (
            {"accuracy": 0.1, "loss": math.inf, "diverged": number > 0}
            if final is None
            else {"accuracy": final * number / 4}
        )

    settings = {
        "seeds": list(range(len(finals["A"]))),
        "datasets": {"D": {"kind": "mnist", "target_accuracy": keys.pop("target", None)}},
        "strategies": {label: {"kind": "fedavg"} for label in finals},
        "experiments": {"e": {"rounds": 4}},
    }
    results = made_up(folder, settings | keys, row)
    shown = "\n".join(table.as_text() for table in tables_of(results).values())
    assert "nan" not in shown.lower()
    return results.summary.set_index("strategy"), shown


def test_an_interval_worked_by_hand():
    reach = 4.302653 / math.sqrt(3)  # t with two degrees of freedom, from a table
    assert Estimate.of([1, 2, 3]).interval() == pytest.approx((2 - reach, 2 + reach))


def test_holm_worked_by_hand():
    np.testing.assert_allclose(
        holm([0.01, 0.04, math.nan, 0.03, 0.005]), [0.03, 0.06, math.nan, 0.06, 0.02]
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_no_correction_and_bonferronis(raw):
    assert (raw <= holm(raw)).all()
    assert (holm(raw) <= len(raw) * np.array(raw)).all()


def test_comparisons_are_paired_by_seed(tmp_path):
    finals = {"A": [0.5, 0.7, 0.9], "B": [0.55, 0.741, 0.918], "C": [0.6, 0.5, 0.6]}
    summary, _ = summary_of(tmp_path, finals)
    logits = {
        label: np.log(np.add(own, 0.0005) / np.subtract(1.0005, own))
        for label, own in finals.items()
    }
    test = stats.ttest_rel(logits["B"], logits["A"])
    assert summary.loc["B", "p_holm"] == pytest.approx(2 * test.pvalue)
    for end, shift in zip(("low", "high"), test.confidence_interval(), strict=True):
        moved = 1.001 / (1 + np.exp(-logits["A"] - shift)) - 0.0005
        assert summary.loc["B", f"difference_ci_{end}"] == pytest.approx(moved.mean() - 0.7)
    assert summary["seeds_won"].tolist()[1:] == [3, 1]
    assert summary["seeds_needed"].notna().tolist() == [False, False, True]
    assert summary["verdict"].tolist() == ["baseline", "better", "unresolved"]
    assert summary["mean_rank"].tolist() == [2, 1, 3]


@pytest.mark.parametrize(
    "finals",
    [
        {"A": [0.5], "B": [0.9]},
        {"A": [0.5] * 3, "B": [0.9] * 3},
        {"A": [0.3, 0.4], "B": [0.3, 0.4]},
    ],
)
def test_one_seed_or_no_spread_gives_no_certainty(tmp_path, finals):
    summary, _ = summary_of(tmp_path, finals)
    assert summary.loc["B", "verdict"] == "unresolved"
    assert math.isnan(summary.loc["B", "difference_ci_low"])


def test_a_diverged_run_counts_in_the_mean_and_is_marked(tmp_path):
    summary, shown = summary_of(tmp_path, {"A": [0.2, 0.3], "B": [0.9, None]})
    assert summary.loc["B", ["accuracy_mean", "loss_mean", "diverged"]].tolist() == [
        0.5,
        math.inf,
        1,
    ]
    assert "50.00†" in shown


def test_cost_to_a_target_and_the_modelled_network(tmp_path):
    finals = {"A": [0.8, 0.9], "B": [0.9, 0.5]}
    summary, shown = summary_of(
        tmp_path, finals, target=0.62, network={"mbps": 100, "latency_ms": 20}
    )
    assert summary.loc["A", ["rounds_to_target_mean", "bytes_to_target_mean"]].tolist() == [
        3.5,
        3.5 * 3e6,
    ]
    assert math.isnan(summary.loc["B", "rounds_to_target_mean"])
    assert "(1 of 2)" in shown
    assert summary.loc["A", "last_accuracy_mean"] == pytest.approx(0.85 * 2.5 / 4)
    assert summary.loc["A", "modelled_time_mean"] == pytest.approx(300_000 * 8 / 1e8 + 0.04)


@given(
    st.lists(
        st.sampled_from(["NA", "0.10", "=1+1", "'=x", "-a", "@b", 'é,"q"', " pad ", "True", "'"]),
        min_size=1,
    )
)
def test_labels_survive_csv_and_are_never_formulas(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    write_csv(path, pd.DataFrame({"strategy": labels, "difference": -1.5}))
    assert read_csv(path).to_dict("list") == {
        "strategy": labels,
        "difference": [-1.5] * len(labels),
    }
    assert not any(
        line.lstrip('"')[0] in "=+-@" for line in path.read_text(encoding="utf-8").splitlines()
    )


def test_a_baseline_that_diverged_sets_no_target(tmp_path):
    summary, shown = summary_of(tmp_path, {"A": [None, None], "B": [0.8, 0.9]})
    assert summary["rounds_to_target_mean"].isna().all()
    assert "(0 of 2)" not in shown


def test_accuracies_of_exactly_zero_and_one(tmp_path):
    summary, _ = summary_of(tmp_path, {"A": [0, 0, 0.01], "B": [1, 1, 0.99]})
    assert summary.loc["B", "accuracy_ci_high"] == 1
    assert summary.loc["A", "accuracy_ci_low"] == 0
    assert summary.loc["B", "verdict"] == "better"
    assert summary.loc["B", "difference_ci_high"] <= 1


def test_close_strategies_tie_and_noisy_ones_do_not(tmp_path):
    finals = {"A": [0.8, 0.82, 0.81], "B": [0.801, 0.819, 0.81], "C": [0.83, 0.79, 0.81]}
    summary, _ = summary_of(tmp_path, finals | {"Same": finals["A"]})
    assert summary["verdict"].tolist() == ["baseline", "tied", "unresolved", "tied"]


def test_pooling_averages_a_seeds_settings_before_testing(tmp_path):
    gains = {"D": [0.08, -0.02, 0.03], "E": [-0.02, 0.081, 0.029]}

    def row(labels, number):
        gain = gains[labels["dataset"]][labels["seed"]]
        return {"accuracy": 0.5 + gain * (labels["strategy"] == "B")}

    settings = {
        "datasets": {label: {"kind": "mnist"} for label in gains},
        "strategies": {label: {"kind": "fedavg"} for label in "AB"},
        "experiments": {"e": {"rounds": 1}},
    }
    results = made_up(tmp_path, settings, row)
    assert set(results.summary["verdict"]) == {"baseline", "unresolved"}
    pooled = results.pooled.iloc[1]
    assert pooled[["seeds", "seeds_won", "verdict"]].tolist() == [3, 3, "better"]
    assert pooled["difference"] == pytest.approx(0.03)


def test_clients_names_are_text_and_never_formulas(tmp_path):
    results = made_up(tmp_path, {"datasets": {"D": {"kind": "mnist"}}, "seeds": [0]})
    write_csv(tmp_path / "per_client.csv", pd.DataFrame({"client": ["=a", "007"]}))
    assert "'=a" in (tmp_path / "per_client.csv").read_text()
    assert results.per_client["client"].tolist() == ["=a", "007"]
