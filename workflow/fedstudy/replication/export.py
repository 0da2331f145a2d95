"""Copy the results of a specification study into a folder that is small enough to commit."""

import argparse
import gzip
from pathlib import Path

import pandas as pd

from fedstudy.analysis.measures import per_run
from fedstudy.analysis.results import Results, csv_bytes
from fedstudy.analysis.scores import for_file
from fedstudy.analysis.summary import pool, summarise
from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.replication.roles import candidate_experiments
from fedstudy.replication.specification_report import SpecificationReport
from fedstudy.replication.specifications import judge_specifications

# Patterns and verdicts rest on accuracy, so it stays exact. So do counts.
ROUNDED = ["loss", "train_loss", "agg_time", "train_time", "comm_time", "update_norm", "clip_norm"]
COUNTS = ["bytes_down", "bytes_up", "clients", "nonfinite_clients", "failed_clients"]


def exported_files(results: Results) -> dict[str, bytes]:
    """Each file's content, by its path in the new folder."""
    if not candidate_experiments(results.study):
        raise UserError(f"{results.folder} does not hold a specification study")
    results.rounds = _shortened(results.rounds)
    runs = per_run(results)
    judged = judge_specifications(runs, results.study)
    files = {
        name: (results.folder / name).read_bytes() for name in ("study.yaml", "provenance.json")
    }
    files |= {
        "rounds.csv": csv_bytes(for_file(results.rounds, runs["metric"])),
        "runs.csv": csv_bytes(for_file(results.runs, runs["metric"])),
        "specifications.csv": csv_bytes(judged),
        "pooled.csv": csv_bytes(pool(runs, results)),
    }
    packed = {
        "summary": summarise(runs, results),
        "partitions": results.partitions,
        "tuning": results.optional("tuning"),
    }
    for name, frame in packed.items():
        if frame is not None:
            files[f"{name}.csv.gz"] = gzip.compress(csv_bytes(frame), mtime=0)
    return files | SpecificationReport(judged, results.study).picture().files()


def _shortened(rounds: pd.DataFrame) -> pd.DataFrame:
    shortened = rounds.astype({name: "Int64" for name in COUNTS if name in rounds})
    for name in ROUNDED:
        shortened[name] = rounds[name].map(lambda value: float(f"{value:.3g}"))
    return shortened


def export(source: Path, target: Path) -> None:
    if target.exists() and any(target.iterdir()):
        raise UserError(f"{target} is not empty. Export into a new folder")
    for path, content in exported_files(Results(source)).items():
        write(target / path, content)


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
