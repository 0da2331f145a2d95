"""Installed fonts for the letters that matplotlib's own font lacks, such as Chinese ones."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

OWN_FONT = "DejaVu Sans"
REGULAR_WEIGHT = 400
BASELINE = 0.12  # of a Chinese letter, as a share of its square from the bottom


@dataclass(frozen=True)
class Font:
    """An installed font, with those of the wanted letters that it has."""

    entry: font_manager.FontEntry
    letters: frozenset[str]
    is_truetype: bool  # matplotlib can embed any other only as drawings, which PDF calls Type 3

    @property
    def preference(self) -> tuple[Any, ...]:
        """The lowest is the best. The path makes the choice the same each time."""
        boldness = abs(int(self.entry.weight) - REGULAR_WEIGHT)
        is_serif = "Serif" in self.entry.name
        return (-len(self.letters), boldness, is_serif, not self.is_truetype, self.entry.fname)


def use_installed_fonts(figure: Figure) -> dict[Any, int]:
    """Give the figure's texts the fonts that they need. Returns the settings to save it with."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    own = font_manager.get_font(font_manager.findfont(OWN_FONT))
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    fonts = fonts_for(frozenset(letters) - _letters_in(own, letters))
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *(font.entry.name for font in fonts)])
    return _embedding(fonts)


def letter_pages(letters: Iterable[str]) -> tuple[list[str], bytes]:
    """Those of these square letters that some font has, and a PDF with a page for each."""
    fonts = fonts_for(frozenset(letters))
    drawn = []
    pdf = io.BytesIO()
    with mpl.rc_context(_embedding(fonts)), PdfPages(pdf, metadata={"CreationDate": None}) as pages:
        for font in fonts:
            for letter in sorted(font.letters):
                figure = Figure(figsize=(1, 1))
                figure.text(0, BASELINE, letter, fontsize=72, family=font.entry.name)
                pages.savefig(figure)
                drawn.append(letter)
    return drawn, pdf.getvalue()


@cache
def fonts_for(letters: frozenset[str]) -> list[Font]:
    """The font that has most of the letters, and then further ones for the rest."""
    if not letters:
        return []
    # Matplotlib's own list of fonts is a cache, which misses those that were installed later.
    found = filter(None, (_open(path, letters) for path in font_manager.findSystemFonts()))
    best = min(found, key=lambda font: font.preference, default=None)
    if best is None:
        return []
    font_manager.fontManager.addfont(best.entry.fname)
    return [best, *fonts_for(letters - best.letters)]


def _open(path: str, letters: frozenset[str]) -> Font | None:
    """None for a font that has none of the letters, or that matplotlib cannot draw with."""
    try:
        face = FT2Font(path)
        if not (own := _letters_in(face, letters)):
            return None
        entry = font_manager.ttfFontProperty(face)
    except (OSError, RuntimeError):
        return None
    # Only TrueType's version of this table counts the points of glyphs.
    profile = face.get_sfnt_table("maxp")
    return Font(entry, own, is_truetype=bool(profile and profile["maxPoints"]))


def _letters_in(face: FT2Font, letters: Iterable[str]) -> frozenset[str]:
    return frozenset(letter for letter in letters if face.get_char_index(ord(letter)))


def _embedding(fonts: list[Font]) -> dict[Any, int]:
    return {"pdf.fonttype": 42 if all(font.is_truetype for font in fonts) else 3}
