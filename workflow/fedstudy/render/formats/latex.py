"""Any text as LaTeX that prints that same text. It needs the T1 font encoding."""

import re
import unicodedata

from fedstudy.render.formats.widths import is_wide

SYMBOLS = {
    **{char: f"\\{char}" for char in "_%&#${}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # which would attach to a line break before them
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧο", "ABEZHIKMNOPTYXo", strict=True)),  # Greek that looks Latin
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}", "`": r"\textasciigrave{}", "−": "$-$", "±": r"$\pm$",
    "†": r"$^\dagger$", "∞": r"$\infty$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$",
    "≠": r"$\ne$", "→": r"$\to$", "ε": r"$\varepsilon$", "λ": r"$\lambda$", "Λ": r"$\Lambda$",
    "‡": r"$^\ddagger$", "§": r"$^\S$", "¶": r"$^\P$", "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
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
# XeLaTeX and LuaLaTeX get such a letter itself. pdfLaTeX would stop at it, and gets its code point.
STUDY_LETTER = r"\providecommand{\studyletter}[2]{\ifdefined\Umathcode#2\else{[}U+#1{]}\fi}"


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
    if is_wide(char):
        return rf"\studyletter{{{ord(char):04X}}}{{{char}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # the fonts have no such letter


def wide_letters(source: str) -> set[str]:
    """The Chinese, Japanese and Korean letters in what `escape` gave."""
    return set(re.findall(r"\\studyletter\{\w+\}\{(.)\}", source))
