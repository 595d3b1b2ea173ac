"""``index="auto"``: successive halving of the index classes on shared folds.

A class that does not suit the data is also the slowest, since it climbs to a high dimension. So on large
samples, rounds on a few of the rows come first.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adrstats._data.folds import MAX_CROSS_VALIDATED_ROWS, TRAINING_ONLY, assign_folds
from adrstats._data.sample import Sample
from adrstats._errors import ADRError
from adrstats._index_maps import REDUCING_CLASSES
from adrstats._index_maps.base import IndexClass
from adrstats._parallel import TaskRunner
from adrstats._selection.crossfit import compute_held_out_risks
from adrstats._selection.method import Method
from adrstats._solvers.model import Path
from adrstats._typing import Array


class _Margin(NamedTuple):
    """A gap in risk: so many paired standard errors, held between two shares of the leader's risk.

    A small gap is nothing, however sure it is. And one wild prediction raises a gap and its standard error
    alike, so the error alone would excuse it.
    """

    error_count: float
    min_share: float
    max_share: float


# A class within the first margin ties with the leader. One beyond the second is eliminated.
_TIE_MARGIN, _FINAL_MARGIN = _Margin(1.0, 0.005, 0.1), _Margin(2.5, 0.005, 1.5)
# A round on a subsample is more lenient, since a flexible class gains more from the rows to come.
_SUBSAMPLE_MARGIN = _Margin(2.5, 0.2, 1.5)
# The first round fits this many rows, or this many for each predictor, and each later one so many times more.
_FIRST_ROW_COUNT, _ROWS_PER_PREDICTOR, _GROWTH = 700, 30, 4
# A round on a subsample holds out this many folds, and pays if it fits at most this share of all the rows.
_SUBSAMPLE_FOLD_COUNT, _MAX_SUBSAMPLE_SHARE = 2, 0.55
# So many of the best classes go on to a later round or to the second fold, and then to any other fold.
_FIRST_SURVIVOR_COUNT, _SURVIVOR_COUNT = 4, 3
# No further fold is fitted once this many rows have been held out, or if the `estimate_path_work` of the
# folds would pass this: about ten seconds. The clock itself would make the answer depend on the machine.
_MAX_HELD_OUT_COUNT, _WORK_BUDGET = 2000, 2e9


class ClassScore(NamedTuple):
    """A row of the comparison."""

    dim: int
    cv_risk: float
    cv_se: float
    folds: int
    rows: int


class _FoldResult(NamedTuple):
    risks: Array
    dim: int
    row_count: int
    work: float


def estimate_path_work(path: Path, row_count: int) -> float:
    """Return the rows times the squared parameters, summed over the dimensions."""
    return row_count * sum((model.link.width + model.index.theta.size) ** 2 for model in path.models.values())


def _fit_fold(method: Method, sample: Sample, is_held_out: Array, row_count: int) -> _FoldResult:
    training = sample.take_rows(~is_held_out).sample_rows(row_count)
    path = method.search_path(training)
    risks = compute_held_out_risks(path.best.family, sample, path.best.predict_eta(sample), is_held_out)
    return _FoldResult(risks, path.dim, len(training), estimate_path_work(path, len(training)))


@dataclass(eq=False)
class _Candidate:
    method: Method
    results: list[_FoldResult] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.method.plan.index_class.name

    @property
    def risks(self) -> list[Array]:
        return [result.risks for result in self.results]

    @property
    def total_risk(self) -> float:
        return float(np.concatenate(self.risks).sum())


def list_candidate_methods(method: Method, p: int) -> list[Method]:
    """Return a method for each class that allows p columns and the plan's dimension, simplest first."""
    methods = [
        method.smooth.replace_plan(index_class=kind())
        for kind in REDUCING_CLASSES
        if p <= (kind.max_column_count or p)
    ]
    if not (methods := [each for each in methods if each.plan.get_max_dim(p) >= (each.plan.dim or 0)]):
        raise ADRError(
            f"dim={method.plan.dim} is too large for every index class with {p} predictor columns."
        )
    return methods


class _Round:
    """Classes on the folds that the labels give, each fitted to at most `row_count` rows."""

    def __init__(
        self, sample: Sample, methods: list[Method], labels: Array, row_count: int, baseline: float
    ) -> None:
        self.sample, self.labels, self.row_count, self.baseline = sample, labels, row_count, baseline
        self.candidates = [_Candidate(method) for method in methods]
        self.survivors = list(self.candidates)

    def run_folds(self, runner: TaskRunner, margin: _Margin, first_survivor_count: int) -> None:
        for fold in range(self.labels.max() + 1):
            tasks = [
                (each.method, self.sample, self.labels == fold, self.row_count) for each in self.survivors
            ]
            results = runner.run_tasks(f"Comparing classes, fold {fold + 1}", _fit_fold, tasks)
            for candidate, result in zip(self.survivors, results, strict=True):
                candidate.results.append(result)
            self._eliminate_classes(margin, _SURVIVOR_COUNT if fold else first_survivor_count)
            work = sum(result.work for candidate in self.candidates for result in candidate.results)
            work += sum(candidate.results[-1].work for candidate in self.survivors)
            if (
                len(self.survivors) == 1
                or np.sum(self.labels <= fold) >= _MAX_HELD_OUT_COUNT
                or work > _WORK_BUDGET
            ):
                break

    def _compute_mean_and_error(self, parts: list[Array]) -> tuple[float, float]:
        values, is_held_out = np.zeros(len(self.sample)), np.isin(self.labels, range(len(parts)))
        for fold, part in enumerate(parts):
            values[self.labels == fold] = part
        return self.sample.take_rows(is_held_out).compute_mean_and_error(values[is_held_out])

    @property
    def leader(self) -> _Candidate:
        return min(self.survivors, key=lambda candidate: candidate.total_risk)

    def _compute_gap(self, candidate: _Candidate) -> tuple[float, float]:
        """Return a class's excess risk over the leader on its own folds, and the standard error."""
        return self._compute_mean_and_error(
            [own - best for own, best in zip(candidate.risks, self.leader.risks, strict=False)]
        )

    def list_within(self, margin: _Margin) -> list[_Candidate]:
        """Return the survivors within a margin of the leader, simplest first."""
        unit = self.baseline or self._compute_mean_and_error(self.leader.risks)[0]
        return [
            candidate
            for candidate, (gap, error) in zip(
                self.survivors, map(self._compute_gap, self.survivors), strict=True
            )
            if gap <= np.clip(margin.error_count * error, margin.min_share * unit, margin.max_share * unit)
        ]

    def _eliminate_classes(self, margin: _Margin, count: int) -> None:
        """Keep the current winner, the best `count` within the margin, and the simplest within it."""
        winner, close = self.list_within(_TIE_MARGIN)[0], self.list_within(margin)
        best = sorted(close, key=lambda candidate: (candidate is not winner, candidate.total_risk))[:count]
        self.survivors = [candidate for candidate in close if candidate in best or candidate is close[0]]

    def update_scores(self, earlier: dict[str, ClassScore]) -> dict[str, ClassScore]:
        """Return the scores after this round. An eliminated class has the leader's risk plus its last gap."""
        risk = self._compute_mean_and_error(self.leader.risks)[0]
        scores = {
            name: score._replace(cv_risk=risk + score.cv_risk - earlier[self.leader.name].cv_risk)
            for name, score in earlier.items()
        }
        for candidate in self.candidates:
            dims, error = (
                sorted(result.dim for result in candidate.results),
                self._compute_mean_and_error(candidate.risks)[1],
            )
            gap = self._compute_gap(candidate)[0]
            scores[candidate.name] = ClassScore(
                dims[(len(dims) - 1) // 2], risk + gap, error, len(dims), candidate.results[0].row_count
            )
        return scores


def choose_class(
    sample: Sample, method: Method, seed: int, runner: TaskRunner
) -> tuple[IndexClass, dict[str, ClassScore]]:
    """Return the simplest class whose held-out risk ties with the least, and the score of each class."""
    sample = sample.sample_rows(MAX_CROSS_VALIDATED_ROWS)
    (n, p), labels, family = sample.x.shape, assign_folds(sample, seed), method.plan.likelihood.family
    methods, row_count = list_candidate_methods(method, p), max(_FIRST_ROW_COUNT, _ROWS_PER_PREDICTOR * p)
    # A log likelihood has no natural zero, and a difference of 1 in it is that of doubling a squared error.
    baseline, scores = float(family.has_likelihood_risk), dict[str, ClassScore]()
    while True:
        if is_subsample := row_count <= _MAX_SUBSAMPLE_SHARE * n:
            current = _Round(
                sample,
                methods,
                np.where(labels < _SUBSAMPLE_FOLD_COUNT, 0, TRAINING_ONLY),
                row_count,
                baseline,
            )
            row_count *= _GROWTH
            has_next = row_count <= _MAX_SUBSAMPLE_SHARE * n
            current.run_folds(
                runner, _SUBSAMPLE_MARGIN, _FIRST_SURVIVOR_COUNT if has_next else _SURVIVOR_COUNT
            )
        else:
            current = _Round(sample, methods, labels, n, baseline)
            current.run_folds(runner, _FINAL_MARGIN, _FIRST_SURVIVOR_COUNT)
        methods, scores = [candidate.method for candidate in current.survivors], current.update_scores(scores)
        if not is_subsample or len(methods) == 1:
            return current.list_within(_TIE_MARGIN)[0].method.plan.index_class, scores
