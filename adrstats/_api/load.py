"""Reading a saved fit."""

from adrstats._io.archive import PathOrFile, read_archive
from adrstats._results.results import Results
lazy from adrstats._results.storage import decode_fitted


def load(path: PathOrFile) -> Results:
    """Read a result that `Results.save` wrote, in this release or an earlier one.

    A formula is code, and runs when the result predicts. Load only files that you trust.

    Parameters
    ----------
    path : str, path or binary file

    Returns
    -------
    Results

    Examples
    --------
    >>> import adrstats as adr, io
    >>> buffer = io.BytesIO()
    >>> adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"), dim=1).save(buffer)
    >>> adr.load(io.BytesIO(buffer.getvalue())).dim
    1
    """
    return Results(decode_fitted(read_archive(path)))
