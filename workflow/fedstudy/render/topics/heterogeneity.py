"""The score against how skewed the clients' data is."""

from matplotlib.figure import Figure

from fedstudy.render.experiment import ExperimentResults
from fedstudy.render.formats.canvas import Panels, Picture, log_scale
from fedstudy.render.score_axis import score_axis


def figure(experiment: ExperimentResults) -> list[Picture]:
    scores = experiment.scores
    final = scores.shown(experiment.final, "score")
    final["alpha"] = final["distribution"].map(experiment.alphas)

    def draw(panels: Panels) -> Figure:
        for axes, rows in panels:
            experiment.styles.plot_bands(axes, rows, "alpha", "score")
            log_scale(axes, "x")
        legend = experiment.styles.legend(panels.frame)
        return panels.finish("α (log scale)", score_axis(panels, scores), legend)

    caption = (
        f"Final {scores.words} against the Dirichlet α; lower is more skewed ({experiment.title}). "
        f"{experiment.explain_bands()}"
    )
    caption = " ".join([caption, *scores.notes])
    return experiment.pictures("alpha", caption, final.dropna(subset="alpha"), draw)
