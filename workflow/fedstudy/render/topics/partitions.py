"""How the examples of each class are shared among the clients."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedstudy.core.forms import CLASSES
from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import COLOURS, Panels, Picture, legend_entry
from fedstudy.render.formats.words import counted

MOST_CLIENTS = 30
MOST_CLASSES = 20
LONGEST_NAME = 20


def figure(experiment: ExperimentResults) -> list[Picture]:
    seed = experiment.seeds[0]
    counts = experiment.own(experiment.results.partitions)
    counts = counts[counts["seed"] == seed]
    counts = counts.assign(place=counts.groupby(["dataset", "distribution", "client"]).cumcount())
    caption = (
        f"Examples per class and client for seed {seed} ({experiment.title}). Area is proportional "
        "to the count."
    )
    tasks = {experiment.study.datasets[label].task_name for label in experiment.axis("dataset")}
    word = "Class" if tasks == {CLASSES} else "Label"
    return experiment.pictures("partitions", caption, counts, partial(_draw, word))


def _draw(word: str, panels: Panels) -> Figure:
    all_clients = panels.frame["client"].max() + 1
    all_classes = panels.frame["place"].max() + 1
    clients = min(all_clients, MOST_CLIENTS)
    classes = min(all_classes, MOST_CLASSES)
    visible = f"client < {clients} and place < {classes}"
    largest = max(1, panels.frame.query(visible)["examples"].max())
    widest_bubble = min(14, 200 / clients, 110 / classes)  # in points
    area = widest_bubble**2 / largest  # of one example
    for axes, counts in panels:
        rows = counts.query(visible)
        sizes = area * rows["examples"]
        axes.scatter(rows["client"], rows["place"], sizes, color=COLOURS[0], alpha=0.75, lw=0)
        names = [_shortened(name) for name in rows.drop_duplicates("place")["class"]]
        axes.set_yticks(range(len(names)), names, fontsize=7 if classes <= 14 else 5.5)
        axes.set(xlim=(-0.7, clients - 0.3), ylim=(len(names) - 0.3, -0.7))
        axes.xaxis.set_major_locator(MaxNLocator(min(clients + 1, 11), integer=True, min_n_ticks=1))
        if "client_name" in rows and rows["client_name"].all():
            _name_clients(axes, rows, panels.characters)

    round_counts = {max(1, int(float(f"{largest * share:.1g}"))) for share in (0.05, 0.3, 0.9)}
    legend = {
        counted(count, "example"): legend_entry(
            COLOURS[0], marker="o", markersize=(area * count) ** 0.5, mew=0, alpha=0.75
        )
        for count in sorted(round_counts)
    }
    x = "Client" if clients == all_clients else f"The first {clients} clients"
    y = word if classes == all_classes else f"The first {classes} classes"
    return panels.finish(x, y, legend)


def _name_clients(axes: Axes, rows: pd.DataFrame, width: int) -> None:
    names = [_shortened(name) for name in rows.drop_duplicates("client")["client_name"]]
    is_upright = len(names) * max(map(len, names)) > width
    size = 7 if len(names) <= 14 else 5.5
    axes.set_xticks(range(len(names)), names, rotation=90 if is_upright else 0, fontsize=size)


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
