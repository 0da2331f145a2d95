"""A study's figures as Matplotlib's own objects, to show, change and save."""

import io
from collections.abc import Iterator, Mapping

from matplotlib.figure import Figure

from fedstudy.analysis.results import Results
from fedstudy.core.errors import suggest
from fedstudy.render.contents import Additions, Contents


class Figures(Mapping[str, Figure]):
    """By name. They are drawn by the code that draws the folder's files."""

    def __init__(self, results: Results) -> None:
        self._pictures = {one.name: one for one in Contents(results, Additions()).all_pictures}

    def __getitem__(self, name: str) -> Figure:
        if name not in self:
            raise KeyError(f"there is no figure '{name}'. {suggest(name, self)}")
        figure = self._pictures[name].figure()

        def as_png() -> bytes:
            file = io.BytesIO()
            figure.savefig(file, format="png")
            return file.getvalue()

        # A notebook shows a figure by itself only once pyplot has been set up. This needs none.
        vars(figure)["_repr_png_"] = as_png
        return figure

    def __contains__(self, name: object) -> bool:
        return name in self._pictures

    def __iter__(self) -> Iterator[str]:
        return iter(self._pictures)

    def __len__(self) -> int:
        return len(self._pictures)

    def __repr__(self) -> str:
        return f"<figures: {', '.join(self)}>"
