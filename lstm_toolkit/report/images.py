"""Figures and arrays as `data:` addresses, so that a page is one file.

No text of the user's is drawn into an image: the browser has the fonts for every script, and Matplotlib not.
"""

import base64
import io

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

_MOST_PIXELS = 1000  # along either axis of a heat map


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def from_figure(figure: Figure) -> str:
    stream = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "the same page for the same run", "svg.fonttype": "path"}):
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return data_address(stream.getvalue(), "svg+xml")


def heat_map(values: np.ndarray, colours: str, low: float, high: float) -> str:
    """A pixel for each value of a matrix, which the page stretches. NaN is left clear."""
    values = np.asarray(values, float)
    for axis, size in enumerate(values.shape):
        if size > _MOST_PIXELS:  # Each block shows its most extreme value, so that no spike is lost.
            starts = np.arange(_MOST_PIXELS) * size // _MOST_PIXELS
            highest, lowest = np.fmax.reduceat(values, starts, axis), np.fmin.reduceat(values, starts, axis)
            values = np.where(highest >= -lowest, highest, lowest)
    stream = io.BytesIO()
    imsave(stream, values, low, high, colours, "png")
    return data_address(stream.getvalue(), "png")
