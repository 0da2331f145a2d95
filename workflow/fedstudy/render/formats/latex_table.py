"""A table in LaTeX, as floats or bare. It needs booktabs, graphicx and the T1 font encoding."""

from collections.abc import Iterator
from dataclasses import replace

from fedstudy.render.formats.latex import STUDY_LETTER, escape, wide_letters
from fedstudy.render.formats.table import Row, Table, Text
from fedstudy.render.formats.widths import width_of

LINES_PER_FLOAT = 52
RULE_HEIGHT = 0.6  # in lines
# Characters, beyond which a column of labels wraps. One that ends the table has more room.
WRAP_AT = 36
LAST_WRAPS_AT = 90


def table_source(table: Table, study: str) -> str:
    """As many floats as it takes to keep each on a page, each shrunk only if it is too wide.

    The label holds the name of the `study`, so that one document can take tables from several.
    """
    limits = _limits(table)
    pages = [
        replace(narrow, blocks=blocks)
        for narrow in (table.narrowed(table.most_across) if table.most_across else [table])
        for blocks in _pages(narrow.blocks, limits)
    ]
    widths = _widths(table)
    first = [rf"\caption{{{escape(table.caption)}}}\label{{tab:{study}:{table.name}}}"]
    later = [r"\addtocounter{table}{-1}", rf"\caption{{{escape(table.caption)}, continued}}"]
    floats = [_float(page, widths, first if page is pages[0] else later) for page in pages]
    return _with_letters("\n".join(floats))


def tabular_source(table: Table) -> str:
    """One whole tabular, for a float of the user's own. The caption and notes are comments."""
    comments = [f"% {escape(text)}\n" for text in (table.caption, *table.notes)]
    body, rule, end = _tabular(table, _widths(table)).rpartition("\\bottomrule\n")
    stamp = rf"\multicolumn{{{len(table.columns)}}}{{c}}{{\textbf{{{table.stamp}}}}} \\" + "\n"
    return _with_letters("".join([*comments, body, rule, stamp if table.stamp else "", end, "%\n"]))


def _with_letters(source: str) -> str:
    return f"{STUDY_LETTER}%\n{source}" if wide_letters(source) else source


def _limits(table: Table) -> list[int]:
    last = len(table.columns) - 1
    return [LAST_WRAPS_AT if column == last else WRAP_AT for column in range(table.labels)]


def _widths(table: Table) -> list[int | None]:
    """Of the label columns in ems, or None for one that does not wrap."""
    rows = [row for block in table.blocks for row in block]
    return [
        limit // 2 if any(width_of(row[column].text) > limit for row in rows) else None
        for column, limit in enumerate(_limits(table))
    ]


def _float(table: Table, widths: list[int | None], caption: list[str]) -> str:
    lines = [
        r"\begin{table*}[!tp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        *caption,
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        _tabular(table, widths) + "}",
        *_note_lines(table),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table, widths: list[int | None]) -> str:
    layout = "".join(f"p{{{width}em}}" if width else "l" for width in widths)
    layout += "r" * (len(table.columns) - table.labels)
    blocks = ["\n".join(_line(row, widths) for row in block) for block in table.shown()]
    lines = [
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        *_group_lines(table),
        " & ".join(map(escape, table.columns)) + r" \\",
        r"\midrule",
        "\n\\midrule\n".join(blocks),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _pages(blocks: list[list[Row]], limits: list[int]) -> Iterator[list[list[Row]]]:
    """Blocks are kept whole unless one alone overfills a page."""

    def height(row: Row) -> int:
        # Wrapped lines end short of the column's width, by about 15%.
        labels = zip(row, limits, strict=False)
        return max(1 + int(1.15 * width_of(label.text)) // limit for label, limit in labels)

    page: list[list[Row]] = []
    used = 0.0
    for block in blocks:
        if page and used + sum(map(height, block)) > LINES_PER_FLOAT:
            yield page
            page = []
            used = 0
        page.append([])
        for row in block:
            if page[-1] and used + height(row) > LINES_PER_FLOAT:
                yield page
                page = [[]]
                used = 0
            page[-1].append(row)
            used += height(row)
        used += RULE_HEIGHT
    yield page


def _group_lines(table: Table) -> list[str]:
    if not table.groups:
        return []
    headings = [""] * table.labels
    rules = ""
    column = table.labels
    for heading, span in table.groups:
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{escape(heading)}}}")
        rules += rf"\cmidrule(lr){{{column + 1}-{column + span}}}"
        column += span
    return [" & ".join(headings) + r" \\", rules]


def _note_lines(table: Table) -> list[str]:
    if not table.notes:
        return []
    text = escape(" ".join(table.notes))
    return [rf"\par\smallskip\parbox{{0.9\linewidth}}{{\scriptsize\centering {text}}}"]


def _line(row: Row, widths: list[int | None]) -> str:
    def source(column: int, entry: Text) -> str:
        text = rf"\textbf{{{escape(entry.text)}}}" if entry.bold else escape(entry.text)
        wraps = column < len(widths) and widths[column]
        return rf"\rightskip=0pt plus 1fil\relax {text}" if wraps and text else text

    return " & ".join(source(*entry) for entry in enumerate(row)) + r" \\"
