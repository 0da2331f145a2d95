"""Mark all that is drawn from a folder that lacks runs, so that none of it passes for final."""

from dataclasses import replace

from fedstudy.analysis.results import CELL, Results
from fedstudy.render.formats.canvas import Picture
from fedstudy.render.formats.table import Table, Text
from fedstudy.render.formats.words import counted

WORD = "Incomplete"


def notice(results: Results) -> str:
    """Empty for a folder that has all its runs."""
    missing = results.missing
    if missing.empty:
        return ""
    cells = len(missing[CELL].drop_duplicates())
    whole = len(results.runs[CELL].drop_duplicates())
    states = ", ".join(f"{n:,} {state}" for state, n in missing["state"].value_counts().items())
    return (
        f"{WORD}: {cells:,} of {counted(cells + whole, 'cell')} lack runs ({states}), which "
        "missing.csv lists. Those cells are left empty, and nothing is averaged or ranked without "
        "them."
    )


def marked_table(table: Table, results: Results, *, keeps_bold: bool = False) -> Table:
    """A table `keeps_bold` if it sets nothing in bold whose rivals are missing."""
    if results.missing.empty:
        return table
    blocks = table.blocks
    if not keeps_bold:
        blocks = [[[Text(one.text) for one in row] for row in block] for block in blocks]
    return replace(table, caption=f"{WORD}. {table.caption}", blocks=blocks, stamp=WORD)


def marked_picture(picture: Picture, results: Results) -> Picture:
    if results.missing.empty:
        return picture
    return replace(picture, caption=f"{WORD}. {picture.caption}", stamp=WORD)
