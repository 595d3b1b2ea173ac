"""Read the numbers back from a figure."""

import numpy as np
import pandas as pd
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.text import Text


def get_line(ax, label="fit"):
    return np.array(next(line for line in ax.lines if line.get_label() == label).get_data())


def list_bands(ax):
    return [each for each in ax.collections if isinstance(each, PolyCollection)]


def get_band(ax, position=0):
    """Return the lower and the upper edge of a band, (2, points), by rising x."""
    x, y = list_bands(ax)[position].get_paths()[0].vertices.T
    return pd.Series(y).groupby(x).agg(["min", "max"]).to_numpy().T


def get_points(ax):
    """Return the first scatter, (2, points), by rising x."""
    points = np.asarray(
        next(each for each in ax.collections if isinstance(each, PathCollection)).get_offsets()
    )
    return points[np.argsort(points[:, 0])].T


def get_intervals(container):
    """Return the estimates and the limits of error bars, (3, rows)."""
    axis = 0 if container.has_xerr else 1
    ends = np.array(container.lines[2][0].get_segments())[:, :, axis]
    return np.array([container.lines[0].get_data()[axis], *ends.T], float)


def get_tick_labels(axis):
    return [tick.get_text() for tick in axis.get_ticklabels()]


def list_texts(drawn):
    return [text.get_text() for text in drawn.figure.findobj(Text)]
