"""The plots of a result. `plot_tables` computes their numbers, and `adrstats._plotting` draws them."""

from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.figure import Figure

from adrstats._checks import check_integer, check_number
from adrstats._errors import Unavailable
from adrstats._plotting.tables import MessagePanel, PanelGrid, describe_subset
from adrstats._results.fitted import Fitted
lazy from adrstats._plotting.canvas import count_axes, get_panel_limit
lazy from adrstats._plotting.diagnostics import DIAGNOSTICS, plot_diagnostics
lazy from adrstats._plotting.directions import plot_directions
lazy from adrstats._plotting.forest import plot_forest
lazy from adrstats._plotting.grid import plot_grid
lazy from adrstats._plotting.overview import plot_overview
lazy from adrstats._plotting.risks import plot_risks
lazy from adrstats._plotting.survival import plot_survival
lazy from adrstats._results.plot_tables.diagnostics import tabulate_residuals
lazy from adrstats._results.plot_tables.directions import choose_curve, tabulate_directions
lazy from adrstats._results.plot_tables.effects import EffectOptions, tabulate_effects
lazy from adrstats._results.plot_tables.link import tabulate_link
lazy from adrstats._results.plot_tables.overview import tabulate_overview
lazy from adrstats._results.plot_tables.risks import tabulate_risks
lazy from adrstats._results.plot_tables.selection import find_choices, find_responses
lazy from adrstats._results.plot_tables.slopes import tabulate_slopes
lazy from adrstats._results.plot_tables.survival import tabulate_survival
lazy from adrstats._results.plot_tables.transformations import tabulate_transformations


class PlotMethods:
    """The plots of `Results`."""

    __slots__ = ("_fitted",)
    _fitted: Fitted

    def plot(self) -> Figure:
        """Draw the risks, the residuals, the link, and the directions or the largest effects, in one figure.

        The ``plot_*`` methods draw each part alone. Their ``ax`` is one Axes for each panel, or a Figure to
        divide, and they return it. Without it they return the Axes of one panel, or the Figure of several.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"), dim=1)
        >>> len(result.plot().axes)
        5
        >>> plt.close()
        """
        return plot_overview(tabulate_overview(self._fitted))

    def plot_risks(self, *, ax: Any = None) -> Any:
        """Draw the `risks` against ℓ, the `full_rank_risk`, the quantity that decided, and the choice.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional
            A deciding quantity that is not a risk has a second panel, or a second y axis if this is one Axes.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> result.plot_risks().axes[0].get_ylabel()
        'Mean squared error'
        >>> plt.close()
        """
        return plot_risks(tabulate_risks(self._fitted), ax)

    def plot_link(
        self,
        indices: int | Sequence[int] | None = None,
        *,
        dim: int | None = None,
        responses: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw the response and the fit against the index: a curve, contours, or a panel per coordinate.

        The index is ``transform(standardized=True)``. Points are partial residuals where there are linear
        terms, an offset, random intercepts or several additive terms. An ensemble shows its leading member.

        Parameters
        ----------
        indices : int or sequence of int, optional
            Draw curves along these columns of `transform`, counted from 1. By default, the first 12.
        dim : int, optional
            Use the fit at this dimension instead of the chosen one. Only the chosen one has bands.
        responses : label or sequence of labels, optional
            Which of several responses or classes to draw. With two coordinates, each class named here has a
            surface of its probability, in place of the map of the most probable class.
        alpha : float
            Bands are pointwise at level 1 - alpha, and take the index as known.
        ax : Axes, sequence of Axes or Figure, optional
            One Axes for each panel, or a Figure to divide.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> ax = adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"), dim=1).plot_link()
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('index1', 'mpg')
        >>> plt.close()
        """
        alpha = check_number("alpha", alpha, 0, 1)
        grid = tabulate_link(
            self._fitted, indices, dim, responses, alpha, get_panel_limit(ax), count_axes(ax)
        )
        return plot_grid(grid, ax)

    def plot_directions(
        self, *, top: int | None = None, kind: str = "auto", alpha: float = 0.05, ax: Any = None
    ) -> Any:
        """Draw ``directions(standardized=True)`` with intervals, from the standard errors of the summary.

        An interval is about one loading of one direction. `predictor_tests` says whether a predictor matters.

        Parameters
        ----------
        top : int, optional
            The most design columns to show in rows, largest first. By default 25.
        kind : {"auto", "rows", "curve"}
            A row for each design column, or a curve with a band over all of them in their own order. "auto"
            draws a curve if there are over 25 whose neighbours are alike, as in a spectrum, and no `top`.
        alpha : float
            Intervals are pointwise at level 1 - alpha, for the nearest direction in the true subspace.
        ax : Axes, sequence of Axes or Figure, optional
            Each direction has a panel, unless this is one Axes.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ model_year + weight", adr.datasets.load("auto_mpg"), dim=1)
        >>> [tick.get_text() for tick in result.plot_directions().get_yticklabels()]
        ['weight', 'model_year']
        >>> plt.close()
        """
        alpha, top = check_number("alpha", alpha, 0, 1), None if top is None else check_integer("top", top, 1)
        is_curve = choose_curve(self._fitted, kind, top)
        if not self._fitted.get_model().dim:
            return plot_grid(PanelGrid([MessagePanel("Dimension 0: the fit has no directions.")]), ax)
        return plot_directions(tabulate_directions(self._fitted, is_curve, top, alpha), ax)

    def plot_effects(
        self,
        variables: str | Mapping[str, Any] | Sequence[Any] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        which: str | None = None,
        responses: Any = None,
        individual: bool = False,
        simultaneous: bool = False,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw `get_effects`: the fit against each variable in its own units, averaged over the rows.

        Parameters
        ----------
        variables : str, dict or sequence, optional
            Columns of the data: "age" for the term ``log(age)``. By default the 12 that matter most. A pair
            in the list, as in ``[("age", "dose")]``, is drawn as contours, or as a line for each level if one
            is a factor. A dict gives the values of one panel, as in `get_effects`.
        by : str or sequence of str, optional
            Columns within whose groups to average. Each of at most 12 groups has a line, or a surface.
        which : {"mean", "linear", "original"}, optional
            As in `predict`. By default "mean", or "linear" for a Cox fit.
        responses : label or sequence of labels, optional
            Which of several responses or classes to draw. Each has a line.
        individual : bool
            Also trace 30 single rows. Traces that are not parallel show interactions.
        simultaneous : bool
            Draw bands that cover all the lines of a variable at once, and not pointwise ones.
        alpha : float
            Bands have level 1 - alpha, and include the uncertainty of the index.
        ax : Axes, sequence of Axes or Figure, optional
            One Axes for each panel, or a Figure to divide.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ log(weight) + model_year", adr.datasets.load("auto_mpg"), dim=1)
        >>> figure = result.plot_effects(["weight", ("weight", "model_year")])
        >>> [ax.get_ylabel() for ax in figure.axes[:2]]
        ['mpg', 'model_year']
        >>> plt.close()
        """
        alpha = check_number("alpha", alpha, 0, 1)
        options = EffectOptions(by, which, responses, individual, simultaneous, alpha)
        return plot_grid(
            tabulate_effects(self._fitted, variables, options, get_panel_limit(ax), count_axes(ax)), ax
        )

    def plot_slopes(
        self,
        new: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        variables: str | Sequence[str] | None = None,
        per: str | Mapping[str, float] = "sd",
        which: str | None = None,
        responses: Any = None,
        top: int = 25,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw `get_slopes` as a forest plot, with the estimates and their limits written beside it.

        Effects on a log or logit scale, as a Cox fit's are by default, are drawn as ratios on a log axis.

        Parameters
        ----------
        new, by, variables, which, alpha
            As in `get_slopes`. The rows are in the order of `variables`, and `by` may make 12 groups.
        per : {"sd", "unit"} or dict
            The increase by which each numeric variable's slope is multiplied, and which its label gives: its
            standard deviation over the fitted rows, so that different units are comparable; 1; or amounts
            such as ``{"age": 10}``, and 1 for the rest. A factor's contrasts are not scaled.
        responses : label or sequence of labels, optional
            Which of several responses or classes to draw. Each has a panel.
        top : int
            The most rows to show. The largest effects are kept.
        ax : Axes, sequence of Axes or Figure, optional
            One Axes for each panel, or a Figure to divide.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ weight + origin", adr.datasets.load("auto_mpg"), dim=1)
        >>> [tick.get_text() for tick in result.plot_slopes(per={"weight": 500}).get_yticklabels()]
        ['weight, per 500', 'origin: Europe vs USA', 'origin: Japan vs USA']
        >>> plt.close()
        """
        top, alpha = check_integer("top", top, 1), check_number("alpha", alpha, 0, 1)
        return plot_forest(
            tabulate_slopes(self._fitted, new, by, variables, per, which, responses, top, alpha), ax
        )

    def plot_survival(self, new: Any, times: Any = None, *, alpha: float = 0.05, ax: Any = None) -> Any:
        """Draw `get_survival` after a Cox fit: a step curve with its band for each row.

        Parameters
        ----------
        new : DataFrame
            At most 12 rows. The legend gives their labels, or if those are integers, the values in which the
            rows differ.
        times : array of float, optional
            By default, 0 and up to 200 of the event times.
        alpha : float
            Bands are pointwise at level 1 - alpha.
        ax : Axes or Figure, optional

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("Surv(mpg, event) ~ weight", adr.datasets.load("auto_mpg").assign(event=1))
        >>> [line.get_label() for line in result.plot_survival({"weight": [2000, 4000]}).lines]
        ['weight = 2000', 'weight = 4000']
        >>> plt.close()
        """
        return plot_survival(
            *tabulate_survival(self._fitted, new, times, check_number("alpha", alpha, 0, 1)), ax
        )

    def plot_diagnostics(
        self, which: str | Sequence[str] | None = None, *, responses: Any = None, ax: Any = None
    ) -> Any:
        """Draw residuals against the fit, normal Q-Q, scale-location, and residuals against leverage.

        Counts, classes and the beta, Student t and location-scale families have quantile residuals, which
        are normal if the model holds. A fit to partitioned data shows the sample of rows that it holds.

        Parameters
        ----------
        which : {"residuals", "qq", "scale", "leverage"} or a sequence of them, optional
            By default, all four.
        responses : label or sequence of labels, optional
            Which of several responses to draw, in a row of panels each. By default, up to 12 panels.
        ax : Axes, sequence of Axes or Figure, optional
            One Axes for each panel, or a Figure to divide.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"), dim=1)
        >>> result.plot_diagnostics("qq").get_ylabel()
        'Standardised residual'
        >>> plt.close()
        """
        fitted, names = self._fitted, list(DIAGNOSTICS)
        names = names if which is None else [names[k] for k in find_choices("which", which, names)]
        shown = find_responses(responses, fitted.design.response_columns)
        tables, note = tabulate_residuals(fitted), ""
        if which is not None and "leverage" in names and isinstance(tables[0].leverage, str):
            raise Unavailable(tables[0].leverage)
        if responses is None:
            shown = shown[: max(get_panel_limit(ax) // len(names), 1)]
            note = describe_subset(len(shown), len(tables), "responses")
        return plot_diagnostics([tables[k] for k in shown], names, note, ax)

    def plot_transformations(self, columns: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Draw the transformation of each predictor in a "warped" or "full" index, beside a straight line.

        Parameters
        ----------
        columns : str or sequence of str, optional
            Design columns. By default the 12 that bend most.
        ax : Axes, sequence of Axes or Figure, optional
            One Axes for each panel, or a Figure to divide.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("strength ~ cement + age", adr.datasets.load("concrete"), index="warped", dim=1)
        >>> result.plot_transformations("age").get_xlabel()
        'age'
        >>> plt.close()
        """
        return plot_grid(tabulate_transformations(self._fitted, columns, get_panel_limit(ax)), ax)
