"""Ranking methods by their cross-validation trials, with intervals and significance tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from wineclass.core.text import format_percent
from wineclass.core.validation import FloatArray
from wineclass.evaluation.plan import Plan
from wineclass.evaluation.scores import (
    TAIL_PROBABILITY,
    compute_accuracy_interval,
    compute_corrected_margin,
    compute_fold_scores,
    confusion,
)
from wineclass.models.methods import Method
from wineclass.models.trials import Trial

MIN_TESTABLE_SPLITS = 5  # with fewer, the t test cannot separate even large differences
SCORES = ("accuracy", "balanced_accuracy", "log_loss")
MAX_NAMED_METHODS = 3  # keeps the summary to two lines of a page; the table names the others
_NUMERIC_COLUMNS = [score + end for score in SCORES for end in ("", "_low", "_high")] + ["seconds"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`, or as much of it as is ready. Attributes are computed on demand.

    Attributes
    ----------
    table : DataFrame
        One row per method, with its scores, their 95% intervals and `tied_with_best`.
    summary : str
        One sentence on the best method.
    notes : list of str
        What affects the scores on this table.
    confusions : dict of str to DataFrame
        Each method's confusion matrix.
    suspects : DataFrame
        The rows that may be mislabelled.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.compare(wc.load_wine(), [wc.Method("neighbors")]).settings
    {'folds': 5, 'repeats': 3, 'seed': 0}
    """

    plan: Plan
    trials: dict[tuple[str, int], Trial]  # by method name and split number

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary}>"

    @property
    def progress(self) -> float:
        """The fraction of the trials that are complete."""
        return len(self.trials) / (len(self.plan.methods) * self.plan.split_count)

    @property
    def settings(self) -> dict[str, int]:
        """The `folds`, `repeats` and `seed` that reproduce this comparison."""
        return {"folds": self.plan.folds, "repeats": self.plan.repeats, "seed": self.plan.seed}

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores should know about this table."""
        return self.plan.notes

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per method, the most accurate first, with 95% intervals and seconds per fold."""
        rows = [{"method": name} | self._compute_scores(name) for name in self.plan.methods]
        table = pd.DataFrame(rows, columns=["method", *_NUMERIC_COLUMNS])
        table = table.astype(dict.fromkeys(_NUMERIC_COLUMNS, float))
        table = table.sort_values(["accuracy", "log_loss"], ascending=[False, True])
        best = table["method"].iloc[0]
        ties = [self._is_tied(name, best) for name in table["method"]]
        return table.assign(
            tied_with_best=pd.array(ties, "boolean") if None in ties else ties,
            problem=[self._problems.get(name, "") for name in table["method"]],
        ).reset_index(drop=True)

    @property
    def summary(self) -> str:
        """The best method, and those that are not significantly different from it."""
        ranked = self.table.dropna(subset="accuracy")
        if ranked.empty:
            return "No method could run on this table." if self.progress == 1 else "No results yet."
        best = ranked.iloc[0]
        is_best = ranked["accuracy"] == best["accuracy"]
        best_names, others = ranked["method"][is_best].tolist(), ranked[~is_best]
        names, score = _join_names(best_names), format_percent(best["accuracy"])
        if self.progress < 1:
            return f"{names} {'leads' if len(best_names) == 1 else 'lead'} so far, with {score}."
        if len(best_names) > 1:
            lead = f"{names} tie for the highest accuracy ({score})"
        else:
            low, high = map(format_percent, best[["accuracy_low", "accuracy_high"]])
            score += f", 95% interval {low}–{high}"
            role = "the only method with a score" if others.empty else "the most accurate"
            lead = f"{names} is {role} ({score})"
        if others.empty:
            return f"{lead}."
        if others["tied_with_best"].hasnans:
            return f"{lead}, but there are too few folds to tell which differences are significant."
        tied = others["method"][others["tied_with_best"]].tolist()
        worse = others["method"][~others["tied_with_best"]].tolist()
        if not tied:
            return f"{lead}, and every other method is significantly worse."
        if not worse:
            return f"{lead}, but no other method is significantly worse."
        verb = "is" if min(len(worse), len(tied)) == 1 else "are"
        if len(worse) < len(tied):
            return f"{lead}, but only {_join_names(worse)} {verb} significantly worse."
        return f"{lead}, but {_join_names(tied)} {verb} not significantly worse."

    @cached_property
    def confusions(self) -> dict[str, pd.DataFrame]:
        """Each method's confusion matrix in the first repeat, which tests every row once."""
        matrices = {}
        classes = pd.Index(self.plan.classes)
        for name in self.table["method"]:
            trials = self._completed_trials.get(name, {})
            if first := {split: trials[split] for split in trials if split < self.plan.folds}:
                rows, predicted = self._collect_predictions(first)
                labels = classes[self.plan.class_indices[rows]]
                matrices[name] = confusion(labels, classes[predicted], classes)
        return matrices

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """The rows of `find_suspects`, with how often the methods misclassify each."""
        plan = self.plan
        votes = np.zeros((len(plan.class_indices), len(plan.classes)), dtype=np.int32)
        for name, trials in self._completed_trials.items():
            if plan.methods[name] != Method("majority_class"):
                np.add.at(votes, self._collect_predictions(trials), 1)
        vote_counts = votes.sum(axis=1)
        votes[np.arange(len(votes)), plan.class_indices] = 0
        wrong_fractions = votes.sum(axis=1) / vote_counts.clip(min=1)
        suspects = plan.suspects
        rows = suspects["position"].to_numpy()
        usual = np.array(plan.classes, object)[votes[rows].argmax(axis=1)]
        likelier = suspects["likelier_class"].to_numpy()
        columns = {
            "position": plan.positions[rows],
            "id": suspects.index,
            "label": suspects["label"].to_numpy(),
            "predicted": np.where(pd.isna(likelier) & (wrong_fractions[rows] > 0), usual, likelier),
            "wrong_share": wrong_fractions[rows],
            "reason": suspects["reason"].to_numpy(),
        }
        return pd.DataFrame(columns)

    @cached_property
    def _problems(self) -> dict[str, str]:
        """The first problem of each method that failed."""
        descending = sorted(self.trials.items(), reverse=True)
        return {name: trial.problem for (name, _), trial in descending if trial.problem}

    @cached_property
    def _completed_trials(self) -> dict[str, dict[int, Trial]]:
        """The trials of each method that has not failed, sorted so that timing has no effect."""
        completed: dict[str, dict[int, Trial]] = {}
        for (name, split), trial in sorted(self.trials.items()):
            if name not in self._problems:
                completed.setdefault(name, {})[split] = trial
        return completed

    def _collect_predictions(self, trials: dict[int, Trial]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the rows that these trials tested, and their predicted class indices."""
        rows = np.concatenate([self.plan.test_rows[split] for split in trials])
        return rows, np.concatenate([trial.predicted for trial in trials.values()])

    @cached_property
    def _correct_counts(self) -> dict[str, dict[int, NDArray[Any]]]:
        """The number of correct predictions in each class, by method and split."""
        plan = self.plan

        def count_correct(split: int, trial: Trial) -> NDArray[Any]:
            correct = trial.predicted == plan.class_indices[plan.test_rows[split]]
            return np.bincount(trial.predicted[correct], minlength=len(plan.classes))

        return {
            name: {split: count_correct(split, trial) for split, trial in trials.items()}
            for name, trials in self._completed_trials.items()
        }

    def _compute_accuracies(self, name: str, splits: list[int]) -> FloatArray:
        correct = [[self._correct_counts[name][split].sum()] for split in splits]
        return compute_fold_scores(correct, self.plan.test_counts[splits].sum(axis=1)[:, None])

    def _compute_scores(self, name: str) -> dict[str, float]:
        if name not in self._completed_trials:
            return {}
        plan, trials = self.plan, self._completed_trials[name].values()
        splits, sizes = list(self._completed_trials[name]), plan.class_sizes
        correct = list(self._correct_counts[name].values())
        balanced = compute_fold_scores(correct, plan.test_counts[splits])
        loss_sums, loss_counts = np.array([(t.loss_sum, t.loss_count) for t in trials]).T
        losses = compute_fold_scores(loss_sums[:, None], loss_counts[:, None])
        loss, margin = losses.mean(), compute_corrected_margin(losses, plan.folds)
        numbers = [
            *self._compute_interval(self._compute_accuracies(name, splits), plan.sample_count),
            *self._compute_interval(balanced, len(sizes) ** 2 / (1 / sizes).sum()),
            *(loss, np.maximum(loss - margin, TAIL_PROBABILITY * loss), loss + margin),  # Markov
            np.median([trial.seconds for trial in trials]),
        ]
        return dict(zip(_NUMERIC_COLUMNS, numbers, strict=True))

    def _compute_interval(self, scores: FloatArray, sample_count: float) -> tuple[float, ...]:
        """Return the mean and its binomial interval for the effective number of samples.

        That number reproduces the folds' t margin (Korn and Graubard). It lies between one fold's
        samples, as if all folds were perfectly correlated, and all the samples tested.
        """
        mean = round(float(scores.mean()), 12)  # equal counts must rank as equal
        folds = self.plan.folds
        count = sample_count * min(len(scores) / folds, 1)
        if (margin := compute_corrected_margin(scores, folds)) > 0 and 0 < mean < 1:
            effective_count = mean * (1 - mean) * (ndtri(TAIL_PROBABILITY) / margin) ** 2
            count = np.clip(effective_count, sample_count / folds, count)
        low, high = compute_accuracy_interval(mean * count, count)
        # Markov's inequality is the tighter bound for a count of errors, or of successes, below 1.
        return mean, max(low, TAIL_PROBABILITY * mean), min(high, 1 - TAIL_PROBABILITY * (1 - mean))

    def _is_tied(self, name: str, best: str) -> bool | None:
        """Run a paired test, corrected for selecting the best. None if it has too few folds."""
        if name not in self._completed_trials:
            return False
        splits = sorted(self._completed_trials[name].keys() & self._completed_trials[best].keys())
        if name == best or len(splits) < 2:
            return True
        differences = self._compute_accuracies(best, splits)
        differences -= self._compute_accuracies(name, splits)
        tail = min(TAIL_PROBABILITY, 2 * TAIL_PROBABILITY / (len(self._completed_trials) - 1))
        margin = compute_corrected_margin(differences, self.plan.folds, tail)
        if round(differences.mean(), 12) > margin:
            return False
        return None if self.plan.split_count < MIN_TESTABLE_SPLITS else True


def _join_names(names: list[str]) -> str:
    if len(names) > MAX_NAMED_METHODS:
        return f"{len(names)} methods"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
