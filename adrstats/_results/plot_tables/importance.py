"""The order in which a plot shows the data's variables."""

from dataclasses import replace

import numpy as np

from adrstats._inference.predictor import predict_eta
from adrstats._parallel import numerical_context
from adrstats._plotting.tables import sample_positions
from adrstats._results.fitted import Fitted
from adrstats._results.scenarios import get_levels, list_variables
from adrstats._typing import Array

# Importance is measured on at most the first number of rows, and on as few as the second to stay within the
# cells, so that the time for thousands of predictors stays in seconds.
_MAX_ROW_COUNT, _MIN_ROW_COUNT, _MAX_CELL_COUNT = 2000, 50, 50_000


def rank_variables(fitted: Fitted) -> list[str]:
    """Return the variables that the fit depends on and that have a curve, the most important first.

    Importance is the squared change in the linear predictor when a variable's design columns are permuted.
    """
    design, members, rows = fitted.design, fitted.get_members(), fitted.encode_rows(None)
    by_column = design.get_column_variables("index"), design.get_column_variables("linear")
    used = {j for _, model in members for j in fitted.estimate.scaling.order[model.used_columns]}
    candidates = {name for j in used for name in by_column[0][j]}.union(*by_column[1])
    count = int(np.clip(_MAX_CELL_COUNT // (rows.x.shape[1] + 1), _MIN_ROW_COUNT, _MAX_ROW_COUNT))
    positions = sample_positions(len(rows.x), count)
    matrices, no_codes = (rows.x[positions], rows.z[positions]), np.zeros((0, 0), int)

    def predict_permuted(name: str | None) -> Array:
        x, z = (
            np.where([name in names for names in variables], np.roll(matrix, 1, axis=0), matrix)
            for matrix, variables in zip(matrices, by_column, strict=True)
        )
        return predict_eta(
            members, fitted.create_points(replace(rows, x=x, z=z, offset=None, random_codes=no_codes))
        )

    with numerical_context():
        eta = predict_permuted(None)
        names = [
            name for name in list_variables(fitted) if name in candidates and get_levels(fitted, name) != ()
        ]
        return sorted(names, key=lambda name: -np.sum((predict_permuted(name) - eta) ** 2))
