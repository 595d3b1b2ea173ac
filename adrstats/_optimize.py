"""The one Newton iteration with a line search. Every smooth objective in the package is minimised by it."""

import math
from abc import ABC, abstractmethod
from enum import StrEnum
from typing import NamedTuple, Self

from adrstats._progress import report_iteration
from adrstats._typing import Array

# A step shrinks to a half or less in each trial, so this many reach a billionth of it.
_MAX_TRIALS = 30
# Gradients that hold the weights fixed are inexact. A failed line search counts as convergence only if the
# step had promised less than this many tolerances.
_GRADIENT_ERROR = 20.0
# The decrease that remains is taken to be at most this many times what the next step predicts.
_REMAINING_DECREASE = 5.0
# A step leaves at most the inverse of this share of its decrease to the next, which is then not computed.
_CONTRACTION = 4.0


class Status(StrEnum):
    """Why a solver stopped."""

    CONVERGED = "converged"
    MAX_ITERATIONS = "reached its iteration limit"
    LINE_SEARCH_FAILED = "found no step that lowers the objective"
    TARGET_UNREACHABLE = "stopped early, since the fit could not become the best"


class Step(NamedTuple):
    """A descent direction. At length t the objective is predicted to fall by ``decrease * t * (2 - t)``."""

    direction: Array
    decrease: float
    max_length: float = 1.0


class Iterate(ABC):
    """A point of a minimisation problem."""

    #: Not finite outside the objective's domain.
    objective: float

    @abstractmethod
    def compute_step(self, damping: float) -> Step:
        """Return the Newton step. `damping` is near 1 at first and falls while steps succeed."""

    @abstractmethod
    def apply_step(self, direction: Array) -> Self:
        """Return the point at this offset."""

    def update_hyperparameters(self) -> Self:
        """Return the point from which the next step starts. Its objective may be another function."""
        return self


class OptimizeResult[T: Iterate](NamedTuple):
    iterate: T
    iteration_count: int
    status: Status


def minimize_newton[T: Iterate](
    iterate: T, tolerance: float, max_iterations: int, *, target: float = math.inf, min_iterations: int = 0
) -> OptimizeResult[T]:
    """Take steps until one is predicted to lower the objective by less than `tolerance`.

    Every step is checked to give a finite and lower objective. The iteration stops early once the steps are
    too small to bring the objective below `target`.
    """
    if not math.isfinite(iterate.objective):
        return OptimizeResult(iterate, 0, Status.LINE_SEARCH_FAILED)
    damping, length, stalled_count = 1.0, 1.0, 0
    for iteration in range(max_iterations):
        report_iteration()
        step = iterate.compute_step(damping)
        if iteration >= min_iterations:
            if step.decrease < tolerance or stalled_count > 1:
                return OptimizeResult(iterate, iteration, Status.CONVERGED)
            if iterate.objective - _REMAINING_DECREASE * step.decrease > target:
                return OptimizeResult(iterate, iteration, Status.TARGET_UNREACHABLE)
        trial, best_length = _search_line(iterate, step, min(length, step.max_length), tolerance)
        if trial is None:
            is_converged = step.decrease < _GRADIENT_ERROR * tolerance
            status = Status.CONVERGED if is_converged else Status.LINE_SEARCH_FAILED
            return OptimizeResult(iterate, iteration, status)
        if iteration + 1 >= min_iterations and step.decrease < _CONTRACTION * tolerance and best_length < 2:
            return OptimizeResult(trial, iteration + 1, Status.CONVERGED)
        stalled_count = stalled_count + 1 if iterate.objective - trial.objective < tolerance / 2 else 0
        iterate = trial.update_hyperparameters()
        damping = max(damping / 3, 0.02) if best_length > 0.9 else min(damping * 2, 3.0)
        length = min(max(math.sqrt(best_length), 0.5), 2.0)
    return OptimizeResult(iterate, max_iterations, Status.MAX_ITERATIONS)


def _search_line[T: Iterate](
    iterate: T, step: Step, length: float, tolerance: float
) -> tuple[T | None, float]:
    """Return the first trial with a lower objective, and the best length by quadratic interpolation."""
    for _ in range(_MAX_TRIALS):
        trial = iterate.apply_step(length * step.direction)
        change, slope = trial.objective - iterate.objective, step.decrease * length
        if not math.isfinite(change):
            length /= 2
            continue
        best_length = length * min(slope / max(change + 2 * slope, 1e-300), 4.0)
        if change < 0:
            return trial, best_length
        if not slope > tolerance / 10:
            break
        length = max(best_length, length / 10)
    return None, 0.0
