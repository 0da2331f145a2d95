"""The table that ranks strategies by their worst case."""

from helpers import SGD, lasting, with_model, write_npz
from madeup import made_up

from fedstudy.analysis.results import Results
from fedstudy.render.experiment import experiments
from fedstudy.render.topics import attacks


def test_rows_are_ranked_within_each_distribution_and_over_all(lab):
    write_npz(lab.folder / "d.npz", count=60, shape=(3, 3))
    folder = lab.draw(
        training=SGD,
        distributions={"IID": "iid", "Skew": "quantity"},
        attacks={"none": "none", "flip": "sign-flip"},
        strategies={"Pooled": "centralized", "A": "fedavg", "B": "median"},
        **with_model("linear"),
        **lasting(1),
    )
    results = Results(folder)
    # In the order of the summary: by distribution, then attack, then strategy.
    made_up = [0.9, 0.8, 0.7, 0.9, 0.1, 0.6, 0.9, 0.5, 0.4, 0.9, 0.3, 0.2]
    results.summary["accuracy_mean"] = made_up
    (experiment,) = experiments(results)
    blocks = attacks.table(experiment).blocks
    found = [
        [" ".join(cell.text.split()[0].rstrip("¶") for cell in row[1:]) for row in b]
        for b in blocks
    ]
    assert [block[:2] for block in found] == [
        ["IID B 70.00 60.00 60.00 1", "IID A 80.00 10.00 10.00 2"],
        ["Skew A 50.00 30.00 30.00 1", "Skew B 40.00 20.00 20.00 2"],
        ["Worst B 40.00 20.00 20.00 1", "Worst A 50.00 10.00 10.00 2"],
    ]
    assert all("Pooled" in block[2] and not block[2][-1].isdigit() for block in found)


def test_the_overview_gives_a_backdoors_success(tmp_path):
    def row(labels, _):
        success = {"A": 0.9, "B": 0.05}[labels["strategy"]]
        return {"attack_success": success} if labels["attack"] == "door" else {}

    settings = {
        "datasets": {"D": {"kind": "mnist"}},
        "attacks": {"none": {"kind": "none"}, "door": {"kind": "backdoor"}},
        "strategies": {"B": {"kind": "median"}, "A": {"kind": "fedavg"}},
    }
    made_up(tmp_path, settings, row)
    table = (tmp_path / "overview.txt").read_text().partition("backdoor's success")[2]
    assert " ".join(table.partition("\n")[2].split()) == "Strategy D IID door B 5.00 A 90.00"
