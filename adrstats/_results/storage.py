"""A `Fitted` as the plain values that files and pickles hold. `adrstats._io` defines them."""

from adrstats._io.schema import SavedFit, decode_state, encode_state
from adrstats._results.fitted import Fitted, Outliers, mask_array_keywords
from adrstats._results.fitting import create_data
from adrstats._typing import State


def encode_fitted(fitted: Fitted) -> State:
    keywords = mask_array_keywords(fitted.keywords)
    return encode_state(
        SavedFit(
            fitted.design,
            fitted.estimate,
            fitted.rows,
            fitted.dropped,
            keywords,
            fitted.pivots,
            *fitted.outliers,
        )
    )


def decode_fitted(state: State) -> Fitted:
    fit = decode_state(state, create_data)
    outliers = Outliers(fit.outlier_labels, fit.outlier_descriptions)
    return Fitted(fit.design, fit.estimate, fit.rows, fit.dropped, fit.keywords, fit.pivots, outliers)
