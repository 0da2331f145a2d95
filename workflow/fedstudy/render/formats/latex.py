"""Text and tables as LaTeX. A table needs booktabs, graphicx and the T1 font encoding."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from fedstudy.render.formats.table import Cell, Row, Table

SYMBOLS = {
    **{char: f"\\{char}" for char in "_%&#${}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # which would attach to a line break before them
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧο", "ABEZHIKMNOPTYXo", strict=True)),  # Greek that looks Latin
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}", "`": r"\textasciigrave{}", "−": "$-$", "±": r"$\pm$",
    "†": r"$^\dagger$", "∞": r"$\infty$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$",
    "≠": r"$\ne$", "→": r"$\to$", "ε": r"$\varepsilon$", "λ": r"$\lambda$", "Λ": r"$\Lambda$",
}  # fmt: skip
# What pdfLaTeX reads as it is.
NATIVE = re.compile(
    r"[ -~\xa0-\u0125\u0128-\u0137\u0139-\u013e"
    r"\u0141-\u0148\u014a-\u0165\u0168-\u017e\u0218-\u021b–—‘’“”…€]"
)
GREEK_NAMES = (
    "ALPHA BETA GAMMA DELTA ZETA ETA THETA IOTA KAPPA MU NU XI PI RHO SIGMA TAU PHI CHI PSI"
)
GREEK = re.compile(
    rf"GREEK (?:SMALL LETTER ({GREEK_NAMES.replace(' ', '|')}|UPSILON|OMEGA)"
    r"|CAPITAL LETTER (GAMMA|DELTA|THETA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)
LINES_PER_FLOAT = 52
WRAP_AT, LAST_WRAPS_AT = 36, 90  # characters, in a column of text and in one that ends the table


def escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    escaped = re.sub(r"(?<=\w)\\textquotesingle\{\}", "'", escaped)  # an apostrophe
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # -- and ,, are ligatures


def _character(char: str) -> str:
    if char in SYMBOLS:
        return SYMBOLS[char]
    if NATIVE.fullmatch(char):
        return char
    if greek := GREEK.fullmatch(unicodedata.name(char, "")):
        return f"$\\{greek[1].lower() if greek[1] else greek[2].capitalize()}$"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # the fonts have no such letter


def table_source(table: Table) -> str:
    """As many floats as it takes to keep each on a page, each shrunk only if it is too wide."""
    limits = [
        LAST_WRAPS_AT if n == len(table.columns) - 1 else WRAP_AT for n in range(table.labels)
    ]
    rows = [row for block in table.blocks for row in block]
    wraps = [max(len(row[n].text) for row in rows) > limit for n, limit in enumerate(limits)]
    layout = "".join(
        f"p{{{limit // 2}em}}" if wrap else "l" for wrap, limit in zip(wraps, limits, strict=True)
    )
    layout += "r" * (len(table.columns) - table.labels)
    floats = []
    for index, blocks in enumerate(_pages(table.blocks, limits)):
        caption = rf"\caption{{{escape(table.caption)}{', continued' * (index > 0)}}}"
        body = (
            "\n".join(_line(row, wraps) for row in block)
            for block in replace(table, blocks=blocks).shown()
        )
        lines = [
            r"\begin{table*}[!tp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            *([r"\addtocounter{table}{-1}"] if index else []),
            caption + ("" if index else rf"\label{{tab:{table.name}}}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{layout}}}",
            r"\toprule",
            *_group_lines(table),
            " & ".join(map(escape, table.columns)) + r" \\",
            r"\midrule",
            "\n\\midrule\n".join(body),
            r"\bottomrule",
            r"\end{tabular}}",
            *_note_lines(table),
            r"\end{table*}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\n".join(floats)


def _pages(blocks: list[list[Row]], limits: list[int]) -> Iterator[list[list[Row]]]:
    """Blocks are kept whole unless one alone overfills a page."""

    def height(row: Row) -> int:
        return max(
            1 + int(1.15 * len(cell.text)) // limit
            for cell, limit in zip(row, limits, strict=False)
        )

    page: list[list[Row]] = []
    used = 0.0
    for block in blocks:
        if page and used + sum(map(height, block)) > LINES_PER_FLOAT:
            yield page
            page, used = [], 0
        page.append([])
        for row in block:
            if page[-1] and used + height(row) > LINES_PER_FLOAT:
                yield page
                page, used = [[]], 0
            page[-1].append(row)
            used += height(row)
        used += 0.6  # the rule
    yield page


def _group_lines(table: Table) -> list[str]:
    if not table.groups:
        return []
    headings, rules, column = [""] * table.labels, "", table.labels
    for heading, span in table.groups:
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{escape(heading)}}}")
        rules += rf"\cmidrule(lr){{{column + 1}-{column + span}}}"
        column += span
    return [" & ".join(headings) + r" \\", rules]


def _note_lines(table: Table) -> list[str]:
    text = escape(" ".join(table.notes))
    return (
        [rf"\par\smallskip\parbox{{0.9\linewidth}}{{\scriptsize\centering {text}}}"] if text else []
    )


def _line(row: Row, wraps: list[bool]) -> str:
    def text(cell: Cell, wrap: bool) -> str:
        source = rf"\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)
        return rf"\rightskip=0pt plus 1fil\relax {source}" if wrap and source else source

    return " & ".join(map(text, row, wraps + [False] * len(row))) + r" \\"
