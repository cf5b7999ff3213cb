"""The experts: discriminative classifiers that are averaged over a sample's true values.

Their hyperparameters were chosen on the 20 tables of docs/uncertainty.md.
"""

import warnings
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.uncertainty.ensemble.draws import DRAW_COUNT, PosteriorSampler, draw_latin_uniforms
from wineclass.uncertainty.ensemble.trees import BoostedTreesExpert, ExtraTreesExpert
from wineclass.uncertainty.measurement.levels import UNKNOWN_LEVEL, encode_one_hot
from wineclass.uncertainty.measurement.precision import Precision, iter_precisions
from wineclass.uncertainty.measurement.samples import MAX_TEMPORARY_SIZE, ScaledSamples, iter_chunks
from wineclass.uncertainty.mixture.kernels import KernelSetting, build_kernels
from wineclass.uncertainty.training.rows import TrainingSet, select_stratified

# Limits on time.
MAX_TRAINING_ROWS, MAX_FOLD_TRAINING_ROWS = 10_000, 3000
MAX_VALUE = 1e6  # keeps far outliers finite in single precision
# A sample is precise up to the first of these values of tr(Σ⁻¹ S), for the pooled covariance Σ and
# its errors S. Its posterior is then its error distribution, and needs no mixture.
PRECISE_RANGE = (0.1, 0.2)


class Expert(Protocol):
    """A classifier of complete, exact rows."""

    is_smooth: bool  # whether small errors barely change its average

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        """Fit. An expert that is not final serves only one fold, and may be smaller."""

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        """Return the probabilities of draws, or of exact values if `strata` is None."""


class LogisticExpert:
    """Logistic regression, with scikit-learn's default penalty."""

    is_smooth = True

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        self._coefficients, self._intercepts = _fit_logistic(X, y, weights, penalty=1.0)

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        return _compute_softmax(X @ self._coefficients + self._intercepts)


class KernelExpert:
    """Logistic regression on Nyström features of the kernel exp(−γ |x − l|²), for landmarks l.

    The Nyström map and the coefficients are multiplied into one matrix, which saves a product of
    128 × 128 for each draw.
    """

    is_smooth = True
    landmark_count, penalty = 128, 1 / 30
    mean_exponent = 1.5  # γ × the mean squared distance between landmarks
    min_eigenvalue = 1e-3  # smaller ones would amplify the rounding of single precision

    def __init__(self, X: FloatArray, y: IndexArray, weights: FloatArray, is_final: bool) -> None:
        landmarks = X[select_stratified(y, np.ones(len(y)), self.landmark_count)[0]]
        squares = euclidean_distances(landmarks, squared=True)
        gamma = self.mean_exponent / (squares.mean() or 1)
        # −γ |x − l|² = (x, |x|², 1) · γ (2 l, −1, −|l|²)
        factors = [2 * landmarks.T, -np.ones(len(landmarks)), -np.vecdot(landmarks, landmarks)]
        self._landmark_factors = gamma * np.vstack(factors)
        eigenvalues, axes = np.linalg.eigh(np.exp(-gamma * squares))
        is_kept = eigenvalues > self.min_eigenvalue
        whitening = axes[:, is_kept] / np.sqrt(eigenvalues[is_kept])
        features = self._compute_kernel(X) @ whitening
        coefficients, self._intercepts = _fit_logistic(features, y, weights, self.penalty)
        self._coefficients = whitening @ coefficients

    def _compute_kernel(self, X: FloatArray) -> FloatArray:
        row_factors = np.column_stack([X, np.einsum("ij,ij->i", X, X), np.ones(len(X))])
        exponents = row_factors @ self._landmark_factors
        return np.exp(exponents, out=exponents, dtype=np.float32)  # vectorized, unlike float64

    def predict_proba(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        chunks = np.array_split(X, len(X) // 256 + 1)  # so that the kernel matrix stays in cache
        logits = np.vstack([self._compute_kernel(chunk) @ self._coefficients for chunk in chunks])
        return _compute_softmax(logits + self._intercepts)


def _compute_softmax(logits: FloatArray) -> FloatArray:
    return softmax(np.asfortranarray(logits), axis=1)  # NumPy is slow along a short, inner axis


def _fit_logistic(
    X: FloatArray, y: IndexArray, weights: FloatArray, penalty: float
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and the intercepts, with one column per class."""
    mean = X.mean(axis=0)
    # An unconverged fit is still a usable expert: the pool weighs it by its held-out loss.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(alpha=penalty, tol=1e-3, max_iter=100).fit(X - mean, y, weights)
    parameters = np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ mean])
    if parameters.shape[1] == 1:  # of two classes, the first has the logit 0
        parameters = parameters * [0, 1]
    return parameters[:-1], parameters[-1]


class ExpertKind(NamedTuple):
    """An entry of `EXPERTS`."""

    expert_type: type[Expert]
    is_oblique: bool = False  # whether it gets the linear discriminants as further features


# Without any one of them, the 20 tables' mean loss ratio or their worst one rises by over 0.01.
EXPERTS = {
    "extra trees": ExpertKind(ExtraTreesExpert),
    "oblique extra trees": ExpertKind(ExtraTreesExpert, is_oblique=True),
    "boosted trees": ExpertKind(BoostedTreesExpert),
    "logistic regression": ExpertKind(LogisticExpert),
    "kernel logistic regression": ExpertKind(KernelExpert),
}
QUICK_EXPERTS = ("logistic regression", "kernel logistic regression")


class ExpertSet:
    """The named experts, with the sampler that averages them over a sample's errors and gaps."""

    def __init__(
        self, names: tuple[str, ...], training: TrainingSet, setting: KernelSetting, is_final: bool
    ) -> None:
        self.names = names
        gaussians = build_kernels(
            training, KernelSetting("class-shaped", 1.0, setting.ridge_factor)
        )
        self._sampler = PosteriorSampler(gaussians, training.feature_ranks)
        rows, self._training = training.hot_deck, training
        # The experts get the varying columns in an order that the table's order does not affect.
        order = training.feature_ranks.argsort()
        is_varying = np.ptp(rows.values, axis=0)[order] > 0
        self._columns = order[is_varying] if is_varying.any() else order
        self._scale = np.sqrt(rows.total_variances)[self._columns]
        pooled = training.estimate_covariances(pooled=True)[0]
        [(_, precision)] = iter_precisions(pooled, np.zeros((1, len(pooled.diagonal))))
        [self._precision_diagonal] = precision.diagonal
        discriminants = _compute_discriminants(training.scatter.means, precision)
        self._discriminants = discriminants[self._columns] * self._scale[:, None]

        max_count = MAX_TRAINING_ROWS if is_final else MAX_FOLD_TRAINING_ROWS
        subset, weights = select_stratified(rows.classes, training.weights, max_count)
        # Rounded, because the trees break ties between splits by the last digits of the weights.
        weights = np.ceil(weights / weights.mean() * 1024 - 1e-6) / 1024
        y, levels, rng = rows.classes[subset], rows.observed.levels, np.random.default_rng(0)
        if levels is not None:
            uniforms = rng.uniform(0.001, 0.999, (len(subset), levels.shape[1]))
            levels = training.level_frequencies.draw_unknown(levels[subset], y, uniforms)
            self._level_uniforms = draw_latin_uniforms(rng, levels.shape[1])
        X = self._encode(rows.values[subset], levels)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            self._experts = []
            for name in names:
                raise_if_cancelled()
                expert_type = EXPERTS[name].expert_type
                self._experts.append(expert_type(self._extend(X, name), y, weights, is_final))

    def predict_proba(self, samples: ScaledSamples, posterior: FloatArray) -> FloatArray:
        """Return shape (n_samples, n_classes, n_experts), given the mixture's `posterior`."""
        probabilities = np.zeros((*posterior.shape, len(self._experts)))
        imprecision = samples.measured_variances @ self._precision_diagonal
        # The posterior's weight rises over the range, so that the result is continuous.
        fractions = np.interp(imprecision, PRECISE_RANGE, [0, 1])
        if samples.levels is not None:
            fractions[(samples.levels == UNKNOWN_LEVEL).any(axis=1)] = 1
        width = samples.values.shape[1] + len(self._training.level_columns)
        chunk_size = MAX_TEMPORARY_SIZE // (2 * DRAW_COUNT * width)
        for rows in iter_chunks(np.flatnonzero(fractions < 1), chunk_size):
            means = self._average_over_errors(samples.take(rows))
            probabilities[rows] += (1 - fractions[rows, None, None]) * means
        for rows in iter_chunks(np.flatnonzero(fractions > 0), chunk_size):
            means = self._average_over_posterior(samples.take(rows), posterior[rows])
            probabilities[rows] += fractions[rows, None, None] * means
        return probabilities

    def _average_over_errors(self, samples: ScaledSamples) -> FloatArray:
        """Serve precise samples. Only trees get draws: a split may be closer than an error."""
        X = self._encode(samples.values, samples.levels)
        if not samples.variances.any() or all(expert.is_smooth for expert in self._experts):
            return self._predict(X, None)
        strata, rows = np.indices((DRAW_COUNT, len(X))).reshape(2, -1)
        values = samples.values[rows] - self._sampler.draw_errors(samples, strata, rows)
        draws = self._encode(values, None if samples.levels is None else samples.levels[rows])
        means = []
        for name, expert in zip(self.names, self._experts, strict=True):
            if expert.is_smooth:
                means.append(expert.predict_proba(self._extend(X, name), None))
            else:
                by_draw = expert.predict_proba(self._extend(draws, name), strata)
                means.append(by_draw.reshape(DRAW_COUNT, len(X), -1).mean(axis=0))
        return np.dstack(means)

    def _average_over_posterior(self, samples: ScaledSamples, posterior: FloatArray) -> FloatArray:
        draws, levels = self._sampler.draw(samples, posterior), None
        if samples.levels is not None:
            levels = self._training.level_frequencies.draw_unknown(
                samples.levels[draws.rows], draws.classes, self._level_uniforms[draws.strata]
            )
        by_draw = self._predict(self._encode(draws.values, levels), draws.strata)
        entries = draws.weights, (draws.rows, np.arange(len(by_draw)))
        averaging = csr_array(entries, shape=(len(posterior), len(by_draw)))
        means = averaging @ by_draw.reshape(len(by_draw), -1)
        return means.reshape(len(posterior), *by_draw.shape[1:])

    def _predict(self, X: FloatArray, strata: IndexArray | None) -> FloatArray:
        experts = zip(self.names, self._experts, strict=True)
        return np.dstack(
            [expert.predict_proba(self._extend(X, name), strata) for name, expert in experts]
        )

    def _encode(self, values: FloatArray, levels: IndexArray | None) -> FloatArray:
        """Return the standardized values, followed by an indicator of each level."""
        X = values.take(self._columns, axis=1).clip(-MAX_VALUE, MAX_VALUE) / self._scale
        if levels is None:
            return X
        return np.hstack([X, encode_one_hot(levels, len(self._training.level_columns))])

    def _extend(self, X: FloatArray, name: str) -> FloatArray:
        if not EXPERTS[name].is_oblique:
            return X
        return np.hstack([X, X[:, : len(self._columns)] @ self._discriminants])


def _compute_discriminants(class_means: FloatArray, precision: Precision) -> FloatArray:
    """Return Fisher's discriminant directions, of shape (n_features, at most n_classes − 1)."""
    means = class_means - class_means.mean(axis=0)  # M
    # If M Σ⁻¹ M' has the eigenvector a, then Σ⁻¹ M' a solves Fisher's problem M' M w = λ Σ w.
    directions = precision.multiply(means)
    eigenvalues, axes = np.linalg.eigh(directions @ means.T)
    axes = axes[:, eigenvalues > 1e-9 * max(eigenvalues[-1], 1e-9)]
    return directions.T @ (axes * np.where(axes[0] < 0, -1, 1))  # fixes the arbitrary signs
