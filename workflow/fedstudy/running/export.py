"""Copy a study's results into a folder that is small enough to commit, as the project's own are."""

import argparse
import gzip
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from fedstudy.analysis.collect import COUNTS, TIMES
from fedstudy.analysis.results import Results, csv_bytes
from fedstudy.analysis.scores import for_file, with_directions
from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.render.outline import STILL_FORMATS, figure_file
from fedstudy.replication.roles import candidate_experiments, find_roles
from fedstudy.running import stages
from fedstudy.running.folder import COLLECT, StudyFolder
from fedstudy.running.redraw import draw_stages, raw_files
from fedstudy.running.stages import Files

# Patterns and verdicts rest on accuracy, so it stays exact. So do counts.
ROUNDED = ["loss", "train_loss", *TIMES, "update_norm", "clip_norm"]
GZIPPED = ("partitions.csv", "per_client.csv")
KEPT_FIGURES = ("partitions", "accuracy", "curves-accuracy", "curves-loss", "clipping")


def export(source: Path, target: Path) -> None:
    if target.exists() and any(target.iterdir()):
        raise UserError(f"{target} is not empty. Export into a new folder")
    results = Results(source)
    is_search = bool(candidate_experiments(results.study))
    roles = find_roles(results.study)
    if len(results.missing) or not (is_search or roles):
        raise UserError(f"{source} holds no finished study of the paper's grid")
    rounds = _shortened(results.rounds, digits=3 if is_search else 4)
    metrics = with_directions(results.runs, results.study)["metric"]
    files = raw_files(results) | {"rounds.csv": csv_bytes(for_file(rounds, metrics))}
    if is_search:
        files.pop("per_client.csv", None)
    with TemporaryDirectory(prefix="fedstudy-") as name:
        # All is drawn from the shortened rounds, so that drawing the copy again changes nothing.
        scratch = StudyFolder(Path(name))
        scratch.publish(COLLECT, files, plan=None)
        if roles:
            names = results.study.file_names()
            of_the_paper = [names[label] for label in (roles.main, roles.scale) if label]
            files |= _drawn_for_a_replication(scratch, of_the_paper)
        else:
            files |= _drawn_for_a_search(scratch)
    for path, content in files.items():
        if path in GZIPPED or (is_search and path == "summary.csv"):
            write(target / f"{path}.gz", gzip.compress(content, mtime=0))
        else:
            write(target / path, content)


def _shortened(rounds: pd.DataFrame, digits: int) -> pd.DataFrame:
    shortened = rounds.astype({name: "Int64" for name in COUNTS if name in rounds})
    for name in ROUNDED:
        shortened[name] = rounds[name].map(lambda value: float(f"{value:.{digits}g}"))
    return shortened


def _drawn_for_a_search(scratch: StudyFolder) -> Files:
    files = stages.summary(Results(scratch.path))
    scratch.publish("summary", files, plan=None)
    [picture] = stages.contents_of(Results(scratch.path)).additions.pictures
    return {name: files[name] for name in files if name.endswith(".csv")} | picture.files()


def _drawn_for_a_replication(scratch: StudyFolder, experiments: list[str]) -> Files:
    """`experiments` are the file names of those whose figures are kept."""
    drawn = draw_stages(scratch)
    kept = {
        figure_file(f"{topic}-{experiment}", kind)
        for topic, experiment, kind in product(KEPT_FIGURES, experiments, STILL_FORMATS)
    }
    figures = {name: content for name, content in drawn["figures"].items() if name in kept}
    return drawn["summary"] | drawn["tables"] | figures | drawn.get("paper", {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the study's results folder")
    parser.add_argument("target", type=Path, help="a new or empty folder")
    arguments = parser.parse_args()
    try:
        export(arguments.source, arguments.target)
    except (UserError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
