"""What the summary says. `adrstats._report` prints it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import Unavailable
from adrstats._formula import format_names
from adrstats._index_maps.base import get_coordinate_names
from adrstats._parallel import numerical_context
from adrstats._progress import track_progress
from adrstats._report import Notes, Section, Summary, Table
from adrstats._results import notes, tables
from adrstats._results.facts import create_facts
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import (
    Pivots,
    compute_coefficients,
    compute_unit_directions,
    convert_linear_terms,
    get_direction_errors,
    list_linear_labels,
)
from adrstats._results.summary_effects import create_effect_sections, create_test_sections
from adrstats._results.summary_tables import HEADINGS, rename_columns, shorten_table
from adrstats._results.survival import create_proportionality_tests
from adrstats._results.validation import describe_folds
from adrstats._typing import Array

_TITLE = "Adaptive dimension reduction"


def _create_risk_section(
    fitted: Fitted, risks: pd.DataFrame, tests: pd.DataFrame | None = None, full_rank: Array | None = None
) -> Table:
    estimate, decision = fitted.estimate, fitted.estimate.decision
    columns: dict[str, Any] = {
        name: values.to_numpy() for name, values in risks.items() if values.notna().any()
    }
    is_chosen = estimate.method.plan.dim is None and estimate.index_class.has_path
    caption = [f"* is {decision.explanation if is_chosen else 'the dimension of the fit'}."]
    if decision.label == "criterion":
        condition = "" if estimate.method.link.is_differentiable else ", under the smooth link"
        caption.append(f"Criterion: -2 log posterior odds against dimension 0{condition}.")
    if "cv_risk" in columns:
        caption.append(
            f"CV risk: {describe_folds(fitted)} at that dimension (adr.compare also repeats its choice)."
        )
    if tests is not None and len(tests):
        columns.pop("pvalue", None)
        columns |= {
            name: np.append(tests[name].to_numpy(), np.full(len(risks) - len(tests), np.nan))
            for name in ("statistic", "pvalue")
        }
        is_identified = all(hypothesis.startswith("d <=") for hypothesis in tests["hypothesis"])
        hypothesis = "the true dimension is no larger" if is_identified else "the next row predicts no better"
        caption.append(f"z: a test that {hypothesis}.")
    labels = [f"{dim}{' *' * (dim == estimate.path.dim)}" for dim in risks.index]
    if full_rank is not None:
        extra = dict(zip(("cv_risk", "cv_se"), fitted.risk_unit * full_rank, strict=False))
        columns, labels = (
            {name: np.append(values, extra.get(name, np.nan)) for name, values in columns.items()},
            [*labels, "full"],
        )
        caption.append("Full: a fit with no reduction.")
    table = pd.DataFrame(
        {HEADINGS.get(name, name): values for name, values in columns.items()}, pd.Index(labels, name="dim")
    )
    return Table(f"Risk ({estimate.family.risk_label}) by dimension", table, " ".join(caption))


def _create_direction_sections(fitted: Fitted, errors: Array | None = None) -> list[Section]:
    model = fitted.get_model()
    values = compute_unit_directions(fitted, model, standardized=True)
    if values is None or not model.dim or not model.has_loadings:
        return []
    names, is_dropped, importance = (
        get_coordinate_names(model.dim),
        ~values.any(axis=1),
        fitted.estimate.family.view_weights @ model.orientation.importance,
    )
    cells, caption = values, "Unit length, on standardised predictors, as in the plots."
    if errors is not None and model.index.theta.size > model.index.gauge_count:
        cells, names = (
            np.stack([values, errors], axis=2).reshape(len(values), -1),
            [
                label
                for k, name in enumerate(names, 1)
                for label in (name, f"s.e. {k}" if model.dim > 1 else "s.e.")
            ],
        )
        caption += " The errors exclude rotations within the subspace, so they do not test a loading." * (
            model.dim > 1
        )
    if model.dim > 1 and model.family.output_count == 1:
        shares = ", ".join(f"{share:.0%}" for share in importance / (importance.sum() + 1e-300))
        caption += f" Relative importance (mean squared derivative): {shares}."
    if is_dropped.any():
        caption += (
            f" Dropped: {format_names(np.compress(is_dropped, fitted.design.index.columns).tolist(), 5)}."
        )
    frame = pd.DataFrame(cells[~is_dropped], np.compress(~is_dropped, fitted.design.index.columns), names)
    frame, rest = shorten_table(frame, "directions()", (np.abs(values) @ np.sqrt(importance))[~is_dropped])
    return [Table("Directions", frame, caption + rest)]


def _create_pivot_sections(fitted: Fitted, pivots: Pivots) -> list[Section]:
    coefficients = compute_coefficients(fitted, pivots)
    table = coefficients.create_table()
    frame, rest = shorten_table(
        table.loc[table.index.get_level_values(0) != "linear", ["estimate", "se", "lower", "upper"]],
        "coefficients()",
    )
    caption = (
        f"The same index in the data's units, with the loadings of {format_names(coefficients.pivots)} fixed."
    )
    return (
        [Table("Loadings relative to the pivots", rename_columns(frame), caption + rest)]
        if len(frame)
        else []
    )


def _create_description_sections(fitted: Fitted) -> list[Section]:
    sections: list[Section] = []
    for table in tables.get_descriptions(fitted):
        frame, rest = shorten_table(pd.DataFrame(table.columns, list(table.rows)), "describe_index()")
        sections.append(Table(table.title, frame, (table.caption + rest).strip()))
    return sections


def _create_class_sections(fitted: Fitted) -> list[Section]:
    estimate = fitted.estimate
    if estimate.stack is not None:
        risk, error = fitted.risk_unit * np.array(estimate.get_validation_scores()[:2])
        caption = (
            f"The ensemble's CV risk, with weights from the other folds, is {risk:.4g} (s.e. {error:.2g})."
        )
        return [
            Table(
                "Members",
                rename_columns(tables.create_ensemble_table(fitted).drop(columns=["index", "dim"])),
                caption,
            )
        ]
    if estimate.comparison is None:
        return []
    frame, name = tables.create_class_comparison(fitted), estimate.index_class.name
    return [
        Table(
            "Index classes",
            rename_columns(frame.rename(index={name: f"{name} *"})),
            "* is the simplest class whose CV risk ties with the least.",
        )
    ]


def _create_linear_sections(fitted: Fitted) -> list[Section]:
    if not fitted.design.linear.columns:
        return []
    estimate, label = fitted.estimate, fitted.estimate.family.ratio_label
    if not estimate.method.link.is_differentiable or (
        estimate.data is None and "effect_posterior" not in estimate.members[0][1].cache
    ):
        values = convert_linear_terms(fitted, estimate.model.linear_coef[:, :, None]).ravel()
        return [Table("Linear terms", pd.DataFrame({"estimate": values}, list_linear_labels(fitted)))]
    table = compute_coefficients(fitted, has_loadings=False).create_table().droplevel(0).rename_axis(None)
    if label is None:
        frame, caption = table[["estimate", "se", "lower", "upper", "pvalue"]], ""
    else:
        ratios = np.exp(table[["estimate", "lower", "upper"]].clip(upper=700))
        frame = ratios.rename(columns={"estimate": label}).assign(pvalue=table["pvalue"])
        caption = "coefficients() has their logarithms, with standard errors."
    frame, rest = shorten_table(frame, "coefficients()")
    return [Table("Linear terms", rename_columns(frame), (caption + rest).strip())]


def _create_parameter_sections(fitted: Fitted) -> list[Section]:
    shapes, rest = (
        shorten_table(tables.create_shape_table(fitted), "shape_parameters")
        if fitted.estimate.family.has_shape
        else ([], "")
    )
    sections: list[Section] = (
        [Table("Parameters of the family", rename_columns(shapes), rest.strip())] if len(shapes) else []
    )
    if fitted.design.random_terms:
        sections.append(
            Table(
                "Random intercepts", tables.create_variance_components(fitted).rename(columns={"sd": "s.d."})
            )
        )
    return sections


def _create_check_sections(fitted: Fitted) -> list[Section]:
    rows = (
        {"the link is linear": tables.create_linearity_test(fitted)["pvalue"]}
        if fitted.get_model().dim
        else {}
    )
    if fitted.estimate.family.is_censored and (rows or fitted.design.linear.terms):
        rows["the hazards are proportional"] = create_proportionality_tests(fitted)["pvalue"].iloc[-1]
    return (
        [Table("Tests of the model's form", pd.DataFrame({"p-value": list(rows.values())}, list(rows)))]
        if rows
        else []
    )


def create_overview(fitted: Fitted) -> Summary:
    """Return what is known without any refit."""
    risks = tables.create_risk_table(fitted, cross_validated="cv_risks" in fitted.estimate.cache)
    return Summary(
        _TITLE,
        [
            create_facts(fitted),
            *_create_class_sections(fitted),
            _create_risk_section(fitted, risks),
            *_create_direction_sections(fitted),
        ],
    )


def create_summary(fitted: Fitted, pivots: Pivots) -> Summary:
    estimate, model, omissions = fitted.estimate, fitted.get_model(), dict[str, None]()

    def compute_optional[T](compute: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return compute(*arguments)
        except Unavailable as error:
            omissions[
                "Tables that were not computed while the fit had its rows are left out."
                if fitted.rows is None
                else str(error)
            ] = None
            return None

    with numerical_context(), track_progress("Summarising", estimate.options.runner.progress):
        has_index, has_pivots = bool(fitted.design.index.terms), (pivots or fitted.pivots) is not None
        pivot_sections = compute_optional(_create_pivot_sections, fitted, pivots) if has_pivots else None
        risks, dimension_tests = (
            compute_optional(tables.create_risk_table, fitted),
            compute_optional(tables.create_dimension_tests, fitted),
        )
        risks = tables.create_risk_table(fitted, cross_validated=False) if risks is None else risks
        full_rank = (
            compute_optional(estimate.get_full_rank_risk)
            if has_index and estimate.index_class.has_path
            else None
        )
        compute_optional(estimate.get_validation_scores)
        tests = compute_optional(tables.create_predictor_tests, fitted)
        effect_parts = None if tests is None else compute_optional(create_effect_sections, fitted, tests)
        effects, shown, remarks = effect_parts or ([], set(), [])
        errors = compute_optional(get_direction_errors, fitted) if model.dim and model.has_loadings else None
        sections = [
            create_facts(fitted),
            *effects,
            *_create_linear_sections(fitted),
            *([] if tests is None else create_test_sections(fitted, tests, shown)),
            *_create_class_sections(fitted),
            *[_create_risk_section(fitted, risks, dimension_tests, full_rank)] * has_index,
            *_create_direction_sections(fitted, errors),
            *(pivot_sections or []),
            *(compute_optional(_create_description_sections, fitted) or []),
            *(compute_optional(_create_parameter_sections, fitted) or []),
            *(compute_optional(_create_check_sections, fitted) or []),
        ]
    if dimension_tests is not None and estimate.stack is None:
        remarks += notes.explain_dimension_tests(fitted, dimension_tests["pvalue"])
    return Summary(
        _TITLE,
        [
            *sections,
            Notes(
                "Notes",
                [*notes.list_fit_notes(fitted), *remarks, *notes.list_inference_notes(fitted), *omissions],
            ),
        ],
    )
