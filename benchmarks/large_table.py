"""Time and memory for reading a table of a million rows, beside pandas alone."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fedstudy.data.readers.table import reader

ROWS = 1_000_000


def write_tables(folder: Path) -> None:
    """Twenty columns of numbers, five of eight categories, a label and one of 100 clients."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 20)).round(4)).add_prefix("number ")
    table["label"] = (table.sum(axis=1) > 0).astype(int)
    table["number 0"] = table["number 0"].mask(rng.random(ROWS) < 0.1)
    for column in range(5):
        table[f"category {column}"] = rng.choice([f"kind {name}" for name in "abcdefgh"], ROWS)
    table["site"] = rng.choice([f"site {number}" for number in range(100)], ROWS)
    table.to_csv(folder / "table.csv", index=False)
    table.to_parquet(folder / "table.parquet")


def measure(name: str, path: Path) -> str:
    began = time.process_time()
    if name == "pandas.read_csv":
        pd.read_csv(path)
    else:
        reader.read(path, label="label", client="site")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    size = path.stat().st_size / 1e6
    seconds = time.process_time() - began
    return f"{name}, {path.suffix[1:]} of {size:.0f} MB: {seconds:.1f} CPU-s, peak {peak:.2f} GiB"


def main(folder: Path) -> None:
    # Each step gets a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(write_tables, folder).result()
        for name, kind in (("pandas.read_csv", "csv"), ("table", "csv"), ("table", "parquet")):
            print(pool.submit(measure, name, folder / f"table.{kind}").result(), flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
