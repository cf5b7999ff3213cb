"""Testing whether a sample belongs to the class that its label claims."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.exceptions import InputError
from wineclass.core.labels import get_class_index, match_class
from wineclass.core.text import format_count, quote_text
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.alignment import align_series
from wineclass.data.controls import append_controls, get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.blends import BlendModel
from wineclass.inference.findings import NOT_TESTED, STATISTIC_COLUMNS, decide_claims
from wineclass.inference.level_scores import LevelModel
from wineclass.inference.replicate_scatter import ReplicateScatter
from wineclass.inference.residuals import ResidualModel
from wineclass.inference.scaled_table import ScaledTable
from wineclass.inference.suspects import OUTLIER_REASON, list_suspects, name_suspects
from wineclass.models.model import DEFAULT_ALPHA, Model, check_alpha, resolve_defaults
from wineclass.models.predictor import append_extra_columns
from wineclass.models.screening import describe_unseen_levels
from wineclass.uncertainty.measurement.samples import MAX_TEMPORARY_SIZE, ScaledSamples, iter_chunks
from wineclass.uncertainty.training.rows import select_stratified
from wineclass.uncertainty.verdicts.class_model import (
    DISTANCE_COUNT,
    ClassModel,
    CrossValidatedModels,
)
from wineclass.uncertainty.verdicts.conformal import MIN_SPECIMENS, Scores

MAX_CLASSES = 50  # time and memory grow with the number of pairs
# Of the distance, the nearest row, the worst feature and the blends. The last weight trades known
# against unknown adulterants, and was chosen on the five tables of docs/claim-test.md.
STATISTIC_WEIGHTS = 1, 1, 1, 1.5
LEVEL_WEIGHT = 1  # the categorical features together count as one more statistic
# In a smaller class, one odd specimen may stand for a tenth of all genuine samples. So it stays in
# the class model, and is only kept from widening the limits.
MIN_TRIMMED_SPECIMENS = 10
KEPT, MODEL_ONLY, LEFT_OUT = "kept", "in the model only", "left out"
MAX_PASS_RATE = 0.2  # false claims that pass more often get a note; 80% is the customary power
MAX_PASS_RATE_ROWS = 1000  # of all classes together
MAX_TABLE_FEATURES = 60  # wider tables are redundant, so this many values count as a whole row


class ClaimVerifier:
    """The calibrated class models of a training table. Fit it once to verify many batches.

    Parameters
    ----------
    data : Dataset
        The authentic samples, of one class or more.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, as for `Method`.

    Attributes
    ----------
    suspects : DataFrame
        The result of `find_suspects`, and `use`: "left out", "kept" by the user, or "in the model
        only" for an outlier of a small class.
    specimen_counts : Series of shape (n_classes,)
        The number of specimens in each class, without those left out. Replicates count once.
    held_out : DataFrame
        `claimed`, `distance_score` and `adulterant_score` of training rows, each from class models
        that were fitted without its specimen.
    alpha, error
        Those of the model that was given to `fit_verifier`; see `Model.with_defaults`.

    Examples
    --------
    >>> import wineclass as wc
    >>> verifier = ClaimVerifier(wines := wc.load_wine())
    >>> verifier.verify(wines.take([0, 177]), claimed=1)["accepted"].tolist()
    [True, False]
    """

    alpha: float = DEFAULT_ALPHA
    error: str | float | None = None

    def __init__(self, data: Dataset, preprocessing: Sequence[str] = ()) -> None:
        self.data, self.preprocessing, self.classes = data, tuple(preprocessing), data.classes
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"Verifying claims takes at most {MAX_CLASSES} classes, and {data.name} has "
                f"{len(self.classes)}."
            )
        if not data.numeric.features:
            raise InputError(
                f"Verifying claims needs a numeric feature, and {data.name} has only categorical "
                "ones. Classify the samples instead."
            )
        table = ScaledTable(data, preprocessing)
        self.table, self.suspects, is_calibrating = _leave_out_suspects(table)
        self.specimen_counts = pd.Series(self.table.count_specimens(is_calibrating), self.classes)
        if self.specimen_counts.max() < MIN_SPECIMENS:
            raise InputError(
                f"Verifying claims needs a class of at least {MIN_SPECIMENS} specimens, and the "
                f"largest in {data.name} has {self.specimen_counts.max()}. Replicates and "
                "identical rows count once."
            )
        is_control = get_control_mask(self.table.data)
        fitted = CrossValidatedModels(
            self.table.training, is_control, is_calibrating, widen_classes=True
        )
        self._models = fitted.models
        scores = fitted.compute_held_out_scores()
        self._blends = BlendModel(self.table, fitted, scores) if len(self.classes) > 1 else None
        if self._blends:
            scores = scores.append(self._blends.compute_held_out_scores(fitted))
        weights = [*STATISTIC_WEIGHTS[: scores.values.shape[1]]]
        self._levels = LevelModel(self.table.data) if data.categorical_features else None
        if self._levels:
            scores = scores.append(self._levels.compute_held_out_scores()[fitted.table_indices])
            weights.append(LEVEL_WEIGHT)
        self._calibrator = fitted.calibrate(scores, weights)
        rows = self.table.data.take(fitted.table_indices)
        columns = {"claimed": rows.labels} | self._split_scores(fitted.classes, scores)
        self.held_out = pd.DataFrame(columns, rows.X.index)
        self._fitted, self._residual_models = fitted, dict[int, ResidualModel]()

    @cached_property
    def replicate_scatter(self) -> ReplicateScatter:
        """How much the replicates of one specimen differ."""
        return ReplicateScatter(self.table)

    def verify(self, samples: Dataset, claimed: Any, alpha: float | None = None) -> pd.DataFrame:
        """Test the claims, as `verify_claims` does, without its warnings."""
        alpha, error = resolve_defaults(self, alpha, None)
        statistics = self.compute_statistics(with_errors(samples, error), claimed)
        self.check_tested(statistics["claimed"].unique(), samples.name)
        return append_extra_columns(decide_claims(statistics, alpha), samples)

    def compute_statistics(self, samples: Dataset, claimed: Any) -> pd.DataFrame:
        """Return all that is known of each claim before an alpha is chosen: see `decide_claims`."""
        claims, class_indices, reasons = self._encode_claims(claimed, samples)
        columns: dict[str, Any] = {
            name: np.full(len(samples), *fill) for name, fill in STATISTIC_COLUMNS.items()
        }
        for k, rows, scaled, levels in self._iter_blocks(samples, class_indices):
            for name, values in self._measure_block(k, scaled, levels).items():
                columns[name][rows] = values
        is_unreadable = samples.has_unreadable_cells
        columns |= {
            "claimed": claims,
            "reason": reasons,
            "is_unreadable": False if is_unreadable is None else is_unreadable.to_numpy(),
        }
        return pd.DataFrame(columns, samples.X.index)

    def compute_p_values(self, samples: Dataset, claimed: Any) -> FloatArray:
        """Return the p-values alone, which is quicker. An untested row has NaN."""
        _, class_indices, _ = self._encode_claims(claimed, samples)
        p_values = np.full(len(samples), np.nan)
        for k, rows, scaled, levels in self._iter_blocks(samples, class_indices):
            p_values[rows] = self._rank_samples(self._models, k, scaled, levels)
        return p_values

    def compute_residuals(self, samples: Dataset, claimed: Any) -> pd.DataFrame:
        """Return how far each value of one sample lies from its claimed class, in SDs.

        The index holds the features after preprocessing. `from_mean` is the distance from the class
        mean, and `from_others` that from what the sample's other values predict.
        """
        model = self._get_residual_model(self._find_class(claimed))
        return model.compute_residuals(self.table.scale(samples))

    def get_joint_scores(self, label: Any, p_values: Any) -> FloatArray:
        """Return log(exp(distance_score) + exp(adulterant_score)) at these p-values of a class."""
        return self._calibrator.get_joint_scores(self._find_class(label), p_values)

    def check_tested(self, claims: Iterable[Any], name: str) -> None:
        """Raise InputError if the table `name` has these claims, and none of them can be tested."""
        claims = list(claims)
        stated = [label for label in claims if pd.notna(label)]
        if claims and not stated:
            raise InputError(f"{name} has no claim for any sample.")
        indices = [match_class(self.classes, label) for label in stated]
        if stated and not self.list_testable(self.classes[k] for k in indices if k is not None):
            self._find_class(stated[0])  # raises

    def list_testable(self, labels: Iterable[Any]) -> list[Any]:
        """Return the classes among `labels` that have enough specimens to be claimed."""
        counts = self.specimen_counts
        return counts.index[counts.index.isin([*labels]) & (counts >= MIN_SPECIMENS)].tolist()

    def list_notes(self, alpha: float = 0.05, labels: Iterable[Any] | None = None) -> list[str]:
        """Return what a reader must know about the suspects, and each class or each of `labels`."""
        check_alpha(alpha)
        labels = self.classes if labels is None else [*labels]
        notes = self._describe_suspects()
        for k in np.flatnonzero(self.specimen_counts.index.isin(labels)).tolist():
            notes += [self._describe_size(k, alpha), self._describe_overlap(k, alpha)]
        return list(filter(None, notes))

    def _iter_blocks(
        self, samples: Dataset, class_indices: IndexArray
    ) -> Iterator[tuple[int, IndexArray, ScaledSamples, IndexArray]]:
        """Yield a class, some rows that claim it and have a number, and their values and levels."""
        block_size = max(MAX_TEMPORARY_SIZE // (len(self.table.features) * len(self.classes)), 64)
        # Sorted by class, since each class in a block costs several inverses per adulterant.
        order = np.argsort(class_indices, stable=True)
        for block in iter_chunks(order[class_indices[order] >= 0], block_size):
            part = samples.take(block)
            scaled, levels = self.table.scale(part), self.table.encode_levels(part)
            has_values = scaled.is_present.any(axis=1)
            for k in np.unique(class_indices[block][has_values]).tolist():
                rows = (class_indices[block] == k) & has_values
                yield k, block[rows], scaled.take(rows), levels[rows]

    def _compute_scores(
        self, models: list[ClassModel], k: int, samples: ScaledSamples, levels: IndexArray
    ) -> Scores:
        raise_if_cancelled()
        scores = models[k].compute_scores(samples)
        if self._blends:
            scores = scores.append(self._blends.compute_scores(models, k, samples))
        return scores.append(self._levels.compute_scores(k, levels)) if self._levels else scores

    def _rank_samples(
        self, models: list[ClassModel], k: int, samples: ScaledSamples, levels: IndexArray
    ) -> FloatArray:
        scores = self._compute_scores(models, k, samples, levels)
        return self._calibrator.compute_p_values(k, scores)

    def _measure_block(
        self, k: int, samples: ScaledSamples, levels: IndexArray
    ) -> dict[str, np.ndarray]:
        scores = self._compute_scores(self._models, k, samples, levels)
        testable_count = min((~self.table.training.scaler.is_empty).sum(), MAX_TABLE_FEATURES)
        columns = {
            "p_value": self._calibrator.compute_p_values(k, scores),
            "observed_fraction": np.minimum(samples.is_present.sum(axis=1) / testable_count, 1),
            **self._split_scores(k, scores),
            **self._get_residual_model(k).summarize_samples(samples),
            **(self._blends.estimate(k, samples) if self._blends else {}),
        }
        if self._levels:  # where the levels give the strongest evidence, name the worst of them
            is_strongest = self._calibrator.standardize(k, scores)[:, ::-1].argmax(axis=1) == 0
            is_strongest &= scores.values[:, -1] > 0
            features = np.array(self.data.categorical_features, object)
            worst = features[self._levels.compute_evidence(k, levels).argmax(axis=1)]
            columns["deviating_feature"][is_strongest] = worst[is_strongest]
            columns["deviation"][is_strongest] = np.nan
        return columns

    def _split_scores(self, classes: IndexArray | int, scores: Scores) -> dict[str, FloatArray]:
        """Return the joint score's part for being far, and that for a specific adulterant."""
        parts = self._calibrator.standardize(classes, scores)
        return {
            "distance_score": np.logaddexp.reduce(parts[:, :DISTANCE_COUNT], axis=1),
            "adulterant_score": np.logaddexp.reduce(parts[:, DISTANCE_COUNT:], axis=1),
        }

    def _get_residual_model(self, k: int) -> ResidualModel:
        if k not in self._residual_models:
            self._residual_models[k] = ResidualModel(self._fitted, k, self.table.features)
        return self._residual_models[k]

    def _encode_claims(self, claimed: Any, samples: Dataset) -> tuple[np.ndarray, ...]:
        """Return each row's claim, its class index or -1, and the finding if it is not tested."""
        indices, labels = np.zeros(len(samples), np.intp), [claimed]
        if np.ndim(claimed):
            claimed = align_series(claimed, samples.X, "claimed")
            indices, labels = pd.factorize(claimed, use_na_sentinel=False)
        claims, class_indices, reasons = [], [], []
        for label in labels:
            k = None if pd.isna(label) else match_class(self.classes, label)
            if k is None:
                reason = "no claim" if pd.isna(label) else "unknown class"
            else:
                reason = "small class" if self.specimen_counts.iloc[k] < MIN_SPECIMENS else ""
            claims.append(label if k is None else self.classes[k])
            class_indices.append(-1 if reason else k)
            reasons.append(reason and NOT_TESTED + reason)
        names = pd.Series(claims, dtype=object if any(reasons) else None)  # keeps ints beside NaN
        parts = names.to_numpy(), np.array(class_indices, np.intp), np.array(reasons, object)
        return tuple(part[indices] for part in parts)

    def _find_class(self, label: Any) -> int:
        k = get_class_index(self.classes, label, "The claim")
        if (count := self.specimen_counts.iloc[k]) < MIN_SPECIMENS:
            raise InputError(
                f"The class “{label}” has {count} specimens, and verifying a claim needs at least "
                f"{MIN_SPECIMENS}."
            )
        return k

    def _test_doubled_deviations(self, k: int) -> FloatArray:
        """Return the p-values of held-out rows that are moved twice as far from the class mean."""
        p_values = []
        for models, index, rows in self._fitted.held_out:
            if index == k:
                doubled = ScaledSamples.from_values(2 * rows.values - models[k].mean, 0.0)
                levels = self.table.level_indices[rows.table_indices]
                p_values.append(self._rank_samples(models, k, doubled, levels))
        return np.concatenate(p_values)

    @cached_property
    def _false_claims(self) -> tuple[IndexArray, FloatArray]:
        """The classes of some training rows, and their p-values in each class."""
        training = self.table.training
        indices, _ = select_stratified(training.classes, training.weights, MAX_PASS_RATE_ROWS)
        rows, class_indices = training.take(indices), range(len(self.classes))
        levels = self.table.level_indices[rows.table_indices]
        p_values = [
            self._rank_samples(self._models, k, rows.observed, levels) for k in class_indices
        ]
        return rows.classes, np.column_stack(p_values)

    def _describe_suspects(self) -> list[str]:
        notes = []
        for use, rows in self.suspects[self.suspects["use"] != KEPT].groupby("use"):
            names = name_suspects(rows)
            notes.append(
                f"The claim test leaves out {names}. If that is a mistake, genuine samples "
                f"are rejected up to {100 * len(rows) / len(self.data):.1f} points more often."
                if use == LEFT_OUT
                else f"The claim test sets its limits without {names}. The class is too "
                "small to tell a mistake from a rare kind, so similar samples can pass."
            )
        return notes

    def _describe_size(self, k: int, alpha: float) -> str:
        required = max(int(np.ceil(1 / alpha - 1 - 1e-9)), MIN_SPECIMENS)
        if (count := self.specimen_counts.iloc[k]) >= required:
            return ""
        size = (
            f"The class {quote_text(self.classes[k])} has {format_count(count, 'specimen')}, and a "
            f"test at {100 * alpha:g}% needs {required}."
        )
        if count < MIN_SPECIMENS:
            return f"{size} Claims of it cannot be verified."
        pass_rate = np.mean(self._test_doubled_deviations(k) > alpha)
        return (
            f"{size} Its p-values below {1 / (count + 1):.2g} are extrapolated, so its rate of "
            "false rejections is approximate. Of false samples that deviate twice as much as "
            f"genuine ones, about {pass_rate:.0%} would pass."
        )

    def _describe_overlap(self, k: int, alpha: float) -> str:
        if not self._blends or self.specimen_counts.iloc[k] < MIN_SPECIMENS:
            return ""
        classes, p_values = self._false_claims
        rates = pd.Series(p_values[:, k] > alpha).groupby(classes).mean().drop(k)
        phrases = [
            f"{rate:.0%} of {quote_text(self.classes[j])}"
            for j, rate in rates[rates > MAX_PASS_RATE].nlargest(3).items()
        ]
        if not phrases:
            return ""
        return (
            f"A false claim of {quote_text(self.classes[k])} often passes. Among the training "
            f"rows, the test accepts {', '.join(phrases)} as that class."
        )


def _leave_out_suspects(table: ScaledTable) -> tuple[ScaledTable, pd.DataFrame, np.ndarray]:
    """Return the table to fit, its suspects, and which of its rows may set the limits."""
    data, suspects = table.data, list_suspects(table)
    is_kept = suspects.index.map(str).isin(data.review.kept) | data.review.keeps_all
    positions = suspects["position"].to_numpy()
    is_small_class = table.specimen_counts[table.class_indices[positions]] < MIN_TRIMMED_SPECIMENS
    is_rare_kind = is_small_class & (suspects["reason"] == OUTLIER_REASON).to_numpy()
    is_fitted, is_calibrating = np.ones((2, len(data)), bool)
    is_fitted[positions], is_calibrating[positions] = is_kept | is_rare_kind, is_kept
    if not is_fitted.all():
        table = ScaledTable(data.take(is_fitted), table.preprocessing)
    uses = np.select([is_kept, is_rare_kind], [KEPT, MODEL_ONLY], LEFT_OUT)
    return table, suspects.assign(use=uses), is_calibrating[is_fitted]


def fit_verifier(
    model: Model | ClaimVerifier | Dataset,
    preprocessing: Sequence[str] = (),
    controls: Dataset | None = None,
) -> ClaimVerifier:
    """Return the verifier for a training table and its preprocessing steps.

    Parameters
    ----------
    model : Model, ClaimVerifier or Dataset
        The training table, or a model that holds it. Its classifier is not used.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, for a table. A model has its own.
    controls : Dataset, default=None
        Samples of known class from the new batch, as for `Model.with_controls`.

    Returns
    -------
    ClaimVerifier

    Examples
    --------
    >>> import wineclass as wc
    >>> fit_verifier(wc.fit_model(wc.Method("neighbors"), wc.load_wine())).specimen_counts.tolist()
    [59, 70, 48]
    """
    if isinstance(model, Dataset):
        data, steps = model, preprocessing
    elif not isinstance(model, Model | ClaimVerifier):
        raise InputError(f"Expected the result of fit_model, got {type(model).__name__}.")
    elif preprocessing:
        raise InputError("A fitted model has its own preprocessing, which cannot be changed.")
    elif isinstance(model, ClaimVerifier) and controls is None:
        return model
    else:
        data, steps = model.data, model.preprocessing
    verifier = ClaimVerifier(data if controls is None else append_controls(data, controls), steps)
    verifier.alpha, verifier.error = resolve_defaults(model, None, None)
    return verifier


def verify_claims(
    model: Model | ClaimVerifier, samples: Dataset, claimed: Any, alpha: float | None = None
) -> pd.DataFrame:
    """Test whether each sample is a pure member of its claimed class.

    The test joins the distance from the class with the likelihood ratio of blends with
    the other classes, and with that of any categorical features. It is calibrated on held-out
    specimens of the claimed class.

    Parameters
    ----------
    model : Model or ClaimVerifier
        A model of one class or more. Pass `fit_verifier(model)` to reuse the calibration.
    samples : Dataset
        The samples, with any errors, limits and missing values.
    claimed : label, or array-like of shape (n_samples,)
        One class, or one per sample. A row whose claim is missing, unknown or of a class with
        under 5 specimens is not tested. If that is every row, InputError is raised.
    alpha : float, default=None
        The probability of rejecting a genuine sample; by default the model's, which is 0.05 unless
        `Model.with_defaults` has set another.

    Returns
    -------
    DataFrame
        One row per sample: `claimed`, `p_value`, `accepted`; the likeliest `adulterant`, its
        `fraction` and the 95% interval `fraction_low`, `fraction_high`; the `finding`;
        `plausible_adulterants`; the `deviating_feature` and its `deviation`; two distances and two
        scores; and the samples' extra columns. The finding is "consistent" or "few values" if the
        claim is accepted; "blend", "other class" or "outlier" if it is rejected; else "no data",
        or "not tested: " and the reason.

    Warns
    -----
    UserWarning
        If suspect training rows were left out, if a claimed class is too small or too close to
        another for a sharp test, or if a categorical feature has a level that training lacks.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wines := wc.load_wine())
    >>> blend = wc.Dataset(wines.X.iloc[[0, 177]].mean().to_frame().T)
    >>> verify_claims(model, blend, claimed=1)[["accepted", "adulterant", "finding"]]
       accepted adulterant finding
    0     False          3   blend
    """
    alpha, _ = resolve_defaults(model, alpha, None)
    verifier = fit_verifier(model)
    results = verifier.verify(samples, claimed, alpha)
    notes = describe_unseen_levels(verifier.data, samples)
    for note in [*notes, *verifier.list_notes(alpha, results["claimed"].unique())]:
        warnings.warn(note, UserWarning, stacklevel=2)
    return results
