import json
from pathlib import Path


def needed_records():
    """Functions that give the records of all the runs that the study's results come from.

    Each tuned strategy has its own, so that a failure in its tuning holds up no other's runs.
    """
    return [lambda _: study.certain_records(), *map(chosen_records, study.header.tuned_first)]


def chosen_records(strategy):
    def records(_):
        chosen = checkpoints.tune.get(strategy=strategy).output[0]
        return study.records(json.loads(Path(chosen).read_bytes()))

    return records


def reported(stage, pattern, caption, category):
    """A stage's files. Those that fit the pattern also go into `snakemake --report`."""
    caption = f"../report/{caption}.rst"
    files = study.files(stage)
    return [report(f, caption=caption, category=category) if f.match(pattern) else f for f in files]


def reported_figures():
    captions = {"accuracy": "bars", "curves": "curves", "partitions": "partitions"}
    files = []
    for file in study.files("figures"):
        caption = captions.get(file.name.partition("-")[0])
        if caption and file.suffix == ".png":
            file = report(file, caption=f"../report/{caption}.rst", category="Figures")
        files.append(file)
    return files
