"""Accuracy against how skewed the clients' data is."""

from matplotlib.figure import Figure

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, log_scale
from fedstudy.render.topics.accuracy import in_percent


def figure(experiment: ExperimentResults) -> list[Picture]:
    final = in_percent(experiment.final)
    final["alpha"] = final["distribution"].map(experiment.alphas)

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            experiment.styles.plot_bands(axes, rows, "alpha", "accuracy")
            log_scale(axes, "x")
        legend = experiment.styles.legend(panels.frame)
        return panels.finish("α (log scale)", "Accuracy (%)", legend)

    caption = (
        f"Final accuracy against the Dirichlet α; lower is more skewed ({experiment.title}). "
        f"{experiment.explain_bands()}"
    )
    return experiment.pictures("alpha", caption, final.dropna(subset="alpha"), draw)
