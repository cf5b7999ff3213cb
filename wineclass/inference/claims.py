"""Testing whether a sample belongs to the class that its label claims."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError, Option
from wineclass.core.labels import get_class_index, match_class
from wineclass.core.measurements import Measurements
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.alignment import align_series
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, encode_class_indices, get_specimen_weights
from wineclass.inference.blends import (
    CALIBRATION_FRACTION,
    Subspace,
    blend_samples,
    compute_blend_paths,
    compute_class_means,
    compute_statistics,
    fill_training_gaps,
)
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.models.predictor import append_extra_columns
from wineclass.preprocessing.channels import get_channel_positions
from wineclass.preprocessing.registry import build_step

FOLD_COUNT = 10
LARGE_CLASS_SPECIMENS = 100  # if every class has this many, half the folds calibrate as well
MIN_SPECIMENS = 5
MAX_CLASSES = 50  # time and memory grow with the number of pairs
BLOCK_ROWS = 128  # for up to 8 classes; memory grows with their number
MAX_CALIBRATION_BLENDS = 40  # per fold
MIN_INTERVAL_DROP = 1.92  # of the log-likelihood; gives 95% if the class models are exact
DISTANCE_OFFSET = 1.25  # standard deviations; gives most of alpha to the likelihood ratio
OUTLIER_P_VALUE = 0.01  # below it, even the best blend is too distant to explain a sample
BLEND_P_VALUE = 0.05  # of the likelihood ratio; fixed, so that no finding depends on alpha
ENTIRE_FRACTION = 0.99  # an interval that reaches it includes the pure adulterant
_BLEND_COLUMNS = ["fraction", "fraction_low", "fraction_high"]
_DISTANCE_COLUMNS = ["score_distance", "orthogonal_distance"]


class Calibration(NamedTuple):
    """The distribution of one class's test statistic, from its held-out training rows."""

    centers: FloatArray  # of the log distance and of the root of the likelihood ratio
    spreads: FloatArray
    scores: FloatArray  # ascending
    log_p_values: FloatArray

    @classmethod
    def fit(cls, statistics: pd.DataFrame, weights: FloatArray) -> Self:
        """Fit on held-out rows. The `weights` of each specimen's replicates sum to 1."""
        parts = _get_score_parts(statistics)
        calibration = cls(parts.mean(axis=0), parts.std(axis=0, ddof=1).clip(0.1), weights, weights)
        scores = calibration.compute_scores(statistics).max(axis=1)
        order = np.argsort(scores)
        scores, weights = scores[order], weights[order]
        ranks = weights[::-1].cumsum()[::-1] + (1 - weights) / 2
        log_p_values = np.log(ranks / (weights.sum() + 1))
        # Past the largest score, an exponential tail continues the upper quarter.
        upper = scores[-max(len(scores) // 4, MIN_SPECIMENS) :]
        tail_length = max((upper[1:] - upper[0]).mean(), 0.25)
        return calibration._replace(
            scores=np.r_[scores[0] - 1, scores, scores[-1] + 30 * tail_length],
            log_p_values=np.r_[0, log_p_values, log_p_values[-1] - 30],
        )

    def compute_scores(self, statistics: pd.DataFrame) -> FloatArray:
        """Return the standardized statistics. The larger one is the test statistic."""
        parts = (_get_score_parts(statistics) - self.centers) / self.spreads
        parts[:, 0] -= DISTANCE_OFFSET
        return parts

    def compute_p_values(self, statistics: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        """Return the probability that a genuine sample scores higher, and the same by statistic."""
        parts = np.exp(np.interp(self.compute_scores(statistics), self.scores, self.log_p_values))
        return parts.min(axis=1), parts

    def get_distance_limit(self, alpha: float) -> float:
        """Return the total distance at which the p-value falls to `alpha`."""
        score = np.interp(-np.log(alpha), -self.log_p_values, self.scores) + DISTANCE_OFFSET
        with np.errstate(over="ignore"):
            return float(np.expm1(self.centers[0] + self.spreads[0] * score))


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
    specimen_counts : Series of shape (n_classes,)
        The number of specimens in each class. Replicates count once.
    held_out : DataFrame
        `claimed`, `score_distance` and `orthogonal_distance` of the training rows, each from
        class models that were fitted without its specimen.

    Examples
    --------
    >>> import wineclass as wc
    >>> verifier = ClaimVerifier(wines := wc.load_wine())
    >>> verifier.verify(wines.take([0, 177]), claimed=1)["accepted"].tolist()
    [True, False]
    """

    def __init__(self, data: Dataset, preprocessing: Sequence[str] = ()) -> None:
        self.data, self.preprocessing, self.classes = data, tuple(preprocessing), data.classes
        codes, weights = encode_class_indices(data), get_specimen_weights(data)
        counts = np.bincount(codes, weights).round().astype(int)
        self.specimen_counts = pd.Series(counts, self.classes)
        if counts.max(initial=0) < MIN_SPECIMENS or len(counts) > MAX_CLASSES:
            raise InputError(
                f"Verifying claims needs at most {MAX_CLASSES} classes, one of them with at least "
                f"{MIN_SPECIMENS} specimens. {data.name} has {len(counts)}, and the largest has "
                f"{counts.max(initial=0)}."
            )
        self._steps, X = [build_step(step) for step in preprocessing], data.values
        for step in self._steps:
            X = step.set_output(transform="pandas").fit_transform(X)
        is_spectra = get_channel_positions(data.features) is not None
        values = fill_training_gaps(np.ascontiguousarray(X.to_numpy()), codes, is_spectra)
        fold_count = FOLD_COUNT if counts.min() < LARGE_CLASS_SPECIMENS else FOLD_COUNT // 2
        folds = assign_folds(data, fold_count, np.random.default_rng(0))
        subspaces = [  # the last fold is empty, so its subspace has every row
            Subspace.fit(values[rows], codes[rows], weights[rows], len(counts), not is_spectra)
            for rows in (folds != fold for fold in range(fold_count + 1))
        ]
        raw = data.raw.select(data.input_features).values
        raw_means = compute_class_means(raw.to_numpy(), codes)
        paths = compute_blend_paths(raw_means, self._transform_raw, subspaces)
        self._subspace, self._paths = subspaces[-1], paths[-1]
        self._noise_gains = self._simulate_noise_gains()

        errors = None if data.errors is None else self._transform(data).errors
        self._typical_errors = 0 if errors is None else np.median(np.nan_to_num(errors), axis=0)
        self._interval_drop = MIN_INTERVAL_DROP
        if len(counts) > 1:
            self._interval_drop = self._calibrate_intervals(subspaces, paths, folds, codes)
        parts = [
            self._compute_statistics(subspaces[fold], paths[fold], data.take(rows), codes[rows])
            for fold in np.unique(folds)
            for rows in [folds == fold]
        ]
        held_out = pd.concat(parts).iloc[np.argsort(folds, kind="stable").argsort()]
        self._calibrations = {
            code: Calibration.fit(held_out[codes == code], weights[codes == code])
            for code in np.flatnonzero(counts >= MIN_SPECIMENS).tolist()
        }
        self.held_out = held_out[_DISTANCE_COLUMNS].set_axis(data.X.index)
        self._outlier_limits = {  # from the distance alone, without the likelihood ratio
            code: Calibration.fit(self.held_out[rows], weights[rows]).get_distance_limit(
                OUTLIER_P_VALUE
            )
            for code in self._calibrations
            for rows in [codes == code]
        }
        self.held_out.insert(0, "claimed", data.labels)

    def verify(self, samples: Dataset, claimed: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Test the claims, as `verify_claims` does, without its warning about small classes."""
        check_alpha(alpha)
        claims, codes, reasons = self._encode_claims(claimed, samples)
        prepared = self.data.replay(samples)
        statistics = self._compute_statistics(self._subspace, self._paths, prepared, codes)
        p_values, is_blend = np.empty(len(codes)), np.zeros(len(codes), bool)
        for code in np.unique(codes):
            rows = statistics[is_claimed := codes == code]
            p_values[is_claimed], p_by_part = self._calibrations[code].compute_p_values(rows)
            if len(self.classes) > 1:
                own_limit = self._outlier_limits[code]
                other_limits = rows["adulterant"].map(self._outlier_limits).fillna(own_limit)
                limits = own_limit + rows["fraction"] * (other_limits - own_limit)
                is_better = p_by_part[:, 1] <= np.maximum(p_by_part[:, 0], BLEND_P_VALUE)
                is_blend[is_claimed] = is_better & (rows["blend_distance"] <= limits)
        is_empty = np.isnan(prepared.X.to_numpy()).all(axis=1)
        p_values[is_untested := is_empty | (reasons != "")] = np.nan
        accepted = p_values > alpha
        shares = statistics.get("observed_share", 1)
        is_undetermined = statistics.get("fraction_high", 0) >= ENTIRE_FRACTION
        is_sparse = (shares <= 0.5) | ((shares < 1) & is_undetermined)
        statistics = statistics.reindex(columns=["adulterant", *_BLEND_COLUMNS, *_DISTANCE_COLUMNS])
        statistics.loc[p_values > 0.05, "fraction_low"] *= 0  # purity is within the 95% interval
        statistics.loc[is_untested | ~(accepted | is_blend), _BLEND_COLUMNS] = np.nan
        adulterants = statistics["adulterant"].where(statistics["fraction"].round(6) > 0)
        labels = pd.Series(self.classes, dtype=object)
        results = pd.DataFrame(
            {
                "claimed": claims,
                "p_value": p_values,
                "accepted": accepted,
                "adulterant": adulterants.map(labels),
                **{name: statistics[name].round(6) for name in _BLEND_COLUMNS},
                "finding": np.select(
                    [reasons != "", is_empty, accepted & is_sparse, accepted, is_blend],
                    [reasons, "no data", "few values", "consistent", "blend"],
                    "outlier",
                ),
                **{name: statistics[name].mask(is_untested) for name in _DISTANCE_COLUMNS},
            }
        )
        return append_extra_columns(results.set_axis(samples.X.index), samples)

    def get_distance_limit(self, label: Any, alpha: float = 0.05) -> float:
        """Return the sum of the two distances above which a claim of `label` is rejected."""
        check_alpha(alpha)
        return self._calibrations[self._find_class(label)].get_distance_limit(alpha)

    def describe_small_classes(
        self, alpha: float = 0.05, labels: Iterable[Any] | None = None
    ) -> list[str]:
        """Return a note on each class, or each of `labels`, that is too small for `alpha`."""
        check_alpha(alpha)
        required = max(int(np.ceil(1 / alpha - 1 - 1e-9)), MIN_SPECIMENS)
        counts = self.specimen_counts
        counts = counts if labels is None else counts[counts.index.isin([*labels])]
        return [
            f"The class “{label}” has {count} specimens, and a test at {100 * alpha:g}% needs "
            f"{required}. "
            + (
                "Claims of it cannot be verified."
                if count < MIN_SPECIMENS
                else f"Its p-values below {1 / (count + 1):.2g} are extrapolated, so its rate of "
                "false rejections is approximate."
            )
            for label, count in counts[counts < required].items()
        ]

    def _calibrate_intervals(
        self,
        subspaces: list[Subspace],
        paths: list[FloatArray],
        folds: IndexArray,
        codes: IndexArray,
    ) -> float:
        """Return the log-likelihood drop that covers the fraction in 95% of held-out blends."""
        rng, raw, drops = np.random.default_rng(0), self.data.raw, []
        is_testable = self.specimen_counts.to_numpy()[codes] >= MIN_SPECIMENS
        for fold in np.unique(folds):
            pairs = rng.choice(np.flatnonzero(folds == fold), (20 * MAX_CALIBRATION_BLENDS, 2))
            pairs = pairs[(codes[pairs[:, 0]] != codes[pairs[:, 1]]) & is_testable[pairs[:, 0]]]
            if len(pairs := pairs[:MAX_CALIBRATION_BLENDS]):
                members, others = pairs.T
                blends = blend_samples(raw.take(members), raw.take(others), CALIBRATION_FRACTION)
                statistics = self._compute_statistics(
                    subspaces[fold], paths[fold], self.data.replay(blends), codes[members]
                )
                drops.extend(statistics["calibration_drop"])
        return max(MIN_INTERVAL_DROP, np.quantile(drops or [0], 0.95, method="higher"))

    def _encode_claims(self, claimed: Any, samples: Dataset) -> tuple[np.ndarray, ...]:
        """Return each row's claim, its class index, and the finding if it cannot be tested."""
        indices, labels = np.zeros(len(samples), np.intp), [claimed]
        if np.ndim(claimed):
            claimed = align_series(claimed, samples.X, "claimed")
            indices, labels = pd.factorize(claimed, use_na_sentinel=False)
        claims, codes, reasons = [], [], []
        for label in labels:
            code = None if pd.isna(label) else match_class(self.classes, label)
            reason = "small class" if code is not None else "unknown class"
            reason = "no claim" if pd.isna(label) else reason
            claims.append(label if code is None else self.classes[code])
            # An untestable row is computed against any class, and its results are masked.
            codes.append(code if code in self._calibrations else min(self._calibrations))
            reasons.append("" if code in self._calibrations else f"not tested: {reason}")
        if reasons and all(reasons):
            if all(map(pd.isna, claims)):
                raise InputError(f"{samples.name} has no claim for any sample.")
            self._find_class(next(label for label in claims if pd.notna(label)))  # raises
        names = pd.Series(claims, dtype=object if any(reasons) else None)  # keeps ints beside NaN
        parts = names.to_numpy(), np.array(codes, np.intp), np.array(reasons, str)
        return tuple(part[indices] for part in parts)

    def _find_class(self, label: Any) -> int:
        code = get_class_index(self.classes, label, "The claim")
        if code not in self._calibrations:
            raise InputError(
                f"The class “{label}” has {self.specimen_counts.iloc[code]} specimens, and "
                f"verifying a claim needs at least {MIN_SPECIMENS}."
            )
        return code

    def _transform(self, samples: Dataset) -> Measurements:
        measurements = samples.measurements
        for step in self._steps:
            measurements = step.transform_measurements(measurements)
        return measurements

    def _transform_raw(self, raw: FloatArray) -> FloatArray:
        X = self.data.replay(Dataset(pd.DataFrame(raw, columns=self.data.input_features))).values
        return self._transform_values(X)

    def _transform_values(self, X: pd.DataFrame) -> FloatArray:
        for step in self._steps:
            X = step.transform(X)
        return X.to_numpy()

    def _simulate_noise_gains(self) -> FloatArray:
        """Return the factor by which a filter's correlated errors change each score's error."""
        basis, X = self._subspace.basis, self.data.values
        if not self._steps:
            return np.ones(basis.shape[1])
        noise = np.random.default_rng(0).normal(0, 1e-6, (256, X.shape[1]))
        rows = X.mean().fillna(0).to_numpy() + noise * (X.abs().max().max() or 1)
        responses = self._transform_values(pd.DataFrame(rows, columns=X.columns))
        responses = responses / self._subspace.scales
        independent = np.sqrt(responses.var(axis=0) @ basis**2)
        return (responses @ basis).std(axis=0) / independent.clip(1e-300)

    def _compute_statistics(
        self, subspace: Subspace, paths: FloatArray, samples: Dataset, codes: IndexArray
    ) -> pd.DataFrame:
        gains = np.resize(self._noise_gains, subspace.basis.shape[1])
        order, columns = np.argsort(codes, kind="stable"), defaultdict(list)
        block_size = BLOCK_ROWS * 8 // max(len(self.classes), 8)
        for start in range(0, len(order), block_size):
            rows = order[start : start + block_size]
            block = _subtract_errors(self._transform(samples.take(rows)), self._typical_errors)
            projection = subspace.project(block, codes[rows], gains)
            for code in np.unique(codes[rows]):
                part = projection.take(codes[rows] == code)
                statistics = compute_statistics(subspace, paths, code, part, self._interval_drop)
                for name, values in statistics.items():
                    columns[name].append(values)
        inverse = order.argsort()
        return pd.DataFrame({name: np.concat(parts)[inverse] for name, parts in columns.items()})


def fit_verifier(model: Model | ClaimVerifier) -> ClaimVerifier:
    """Return the verifier for a model's training table and preprocessing steps.

    Parameters
    ----------
    model : Model or ClaimVerifier
        The classifier is not used. A verifier is returned as it is.

    Returns
    -------
    ClaimVerifier

    Examples
    --------
    >>> import wineclass as wc
    >>> fit_verifier(wc.fit_model(wc.Method("neighbors"), wc.load_wine())).specimen_counts.tolist()
    [59, 71, 48]
    """
    if isinstance(model, ClaimVerifier):
        return model
    return ClaimVerifier(model.data, get_preprocessing(model))


def get_preprocessing(model: Model | ClaimVerifier) -> Sequence[str]:
    """Return the named preprocessing steps. A scikit-learn estimator has none."""
    if isinstance(model, ClaimVerifier):
        return model.preprocessing
    if not isinstance(model, Model):
        raise InputError(f"Expected the result of fit_model, got {type(model).__name__}.")
    return model.method.preprocessing if isinstance(model.method, Method) else ()


def verify_claims(
    model: Model | ClaimVerifier, samples: Dataset, claimed: Any, alpha: float = 0.05
) -> pd.DataFrame:
    """Test whether each sample is a pure member of its claimed class.

    The test joins the distance from the class with the likelihood ratio of the best blend with
    another class. It is calibrated on held-out specimens of the claimed class.

    Parameters
    ----------
    model : Model or ClaimVerifier
        A model of one class or more. Pass `fit_verifier(model)` to reuse the calibration.
    samples : Dataset
        The samples, with any errors, limits and missing values.
    claimed : label, or array-like of shape (n_samples,)
        One class, or one per sample. A row whose claim is missing, unknown or of a class with
        under 5 specimens is not tested. If that is every row, InputError is raised.
    alpha : float, default=0.05
        The probability of rejecting a genuine sample.

    Returns
    -------
    DataFrame
        One row per sample: `claimed`, `p_value`, `accepted`; the likeliest `adulterant`, its
        `fraction` and the 95% interval `fraction_low`, `fraction_high`; the `finding`
        ("consistent" or "few values" if accepted, "blend" or "outlier" if rejected, else "no data"
        or "not tested: " and the reason); `score_distance`, `orthogonal_distance`; and the samples'
        extra columns. The blend columns are missing for an outlier.

    Warns
    -----
    UserWarning
        If a claimed class has fewer than 1 / alpha - 1 specimens.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wines := wc.load_wine())
    >>> blend = wc.Dataset(wines.X.iloc[[0, 177]].mean().to_frame().T)
    >>> verify_claims(model, blend, claimed=1)[["accepted", "adulterant", "finding"]]
       accepted adulterant finding
    0     False          3   blend
    """
    check_alpha(alpha)
    verifier = fit_verifier(model)
    results = verifier.verify(samples, claimed, alpha)
    for note in verifier.describe_small_classes(alpha, results["claimed"].unique()):
        warnings.warn(note, UserWarning, stacklevel=2)
    return results


def check_alpha(alpha: Any) -> None:
    """Raise an InputError unless `alpha` is a probability."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(
            f"The significance level must be between 0 and 1, got {alpha!r}.",
            hint="A usual choice is {option}.",
            option=Option("alpha", 0.05),
        )


def _get_score_parts(statistics: pd.DataFrame) -> FloatArray:
    parts = [np.log1p(statistics["score_distance"] + statistics["orthogonal_distance"])]
    if "log_likelihood_ratio" in statistics:
        parts.append(np.sqrt(2 * statistics["log_likelihood_ratio"]))
    return np.column_stack(parts)


def _subtract_errors(samples: Measurements, typical: FloatArray | float) -> Measurements:
    """Return the samples without the share of their errors that the classes already include."""
    if samples.errors is None:
        return samples
    errors = np.nan_to_num(samples.errors)
    shares = np.sqrt((1 - (typical / errors.clip(1e-150)) ** 2).clip(0))
    covariances = samples.error_covariances
    if covariances is not None:
        covariances = covariances * shares[:, :, None] * shares[:, None]
    return samples._replace(errors=errors * shares, error_covariances=covariances)
