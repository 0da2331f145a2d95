"""A figure as SVG, with what the report's script needs to hide a strategy and to read its curves.

All that belongs to a strategy gets `data-strategy`, its place in the study. A panel with curves
gets `data-curves`, which is read off matplotlib's own lines.
"""

import io
import json
import math
import re
from typing import Any
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedstudy.render.formats.table import significant

STRATEGY = "strategy-"  # an artist's `gid` is this and the strategy's place in the study
POINTS_PER_INCH = 72
MOST_READINGS = 501  # along a curve
LONG_PATH = 400  # characters; a marker's outline is shorter, and needs finer coordinates
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def svg_source(figure: Figure, name: str) -> bytes:
    """The `name` keeps the ids of one figure apart from another's on the same page."""
    curves = {}
    for number, axes in enumerate(figure.axes):
        axes.set_gid(f"panel-{number}")
        curves[axes.get_gid()] = _curves(figure, axes)
    text = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata=NO_METADATA)
    root = ElementTree.fromstring(NOT_IN_XML.sub("\ufffd", text.getvalue()))
    for element in root.iter():
        _shorten(element)
        group = element.attrib.pop("id", "") if element.tag == "g" else ""
        if group.startswith(STRATEGY):
            element.set("data-strategy", group.removeprefix(STRATEGY))
        elif group.startswith("legend"):
            element.set("class", "legend")
        elif curves.get(group):
            element.set("data-curves", json.dumps(curves[group], separators=(",", ":")))
    root.set("xmlns", "http://www.w3.org/2000/svg")
    return ElementTree.tostring(root, encoding="unicode").encode()


def _shorten(element: ElementTree.Element) -> None:
    """Without namespaces, which HTML does not read, and without digits that no screen shows."""
    element.tag = element.tag.rpartition("}")[2]
    element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
    element.tail = None
    if len(element):
        element.text = None
    for key in element.attrib.keys() & {"d", "x", "y"}:
        value = element.attrib[key]
        unseen = r"(?<=\.\d)\d+" if len(value) > LONG_PATH else r"(?<=\.\d\d)\d+"
        element.set(key, re.sub(r"\s*([A-Za-z])\s*", r"\1", re.sub(unseen, "", value)))


def _curves(figure: Figure, axes: Axes) -> dict[str, Any] | None:
    """Places are in the SVG's own units. A curve is a strategy's line that has a label."""
    lines = [
        line
        for line in axes.lines
        if (line.get_gid() or "").startswith(STRATEGY) and not str(line.get_label()).startswith("_")
    ]
    if not lines:
        return None
    xs = np.unique(np.concatenate([np.asarray(line.get_xdata(), float) for line in lines]))
    if not len(xs):
        return None
    xs = np.union1d(xs[:: math.ceil(len(xs) / MOST_READINGS)], xs[-1:])
    scale = POINTS_PER_INCH / figure.dpi
    left, bottom, right, top = np.multiply(axes.bbox.extents, scale)
    height = figure.get_figheight() * POINTS_PER_INCH
    places = axes.get_xaxis_transform().transform(np.column_stack([xs, np.zeros(len(xs))]))[:, 0]
    ticks = {tick.get_position()[0]: tick.get_text() for tick in axes.get_xticklabels()}
    curves = []
    for line in lines:
        values = dict(np.asarray(line.get_xydata()).tolist())
        curves.append(
            {
                "strategy": int(str(line.get_gid()).removeprefix(STRATEGY)),
                "name": str(line.get_label()).replace("_", " "),
                "values": " ".join(significant(values.get(x, math.nan)) for x in xs.tolist()),
            }
        )
    return {
        "box": np.round([left, height - top, right, height - bottom], 1).tolist(),
        "limits": axes.get_ylim(),
        "isLog": axes.get_yscale() == "log",
        "xName": figure.get_supxlabel().removesuffix(" (log scale)"),
        "xs": [ticks.get(x) or f"{x:g}" for x in xs.tolist()],
        "places": np.round(places * scale, 1).tolist(),
        "curves": curves,
    }
