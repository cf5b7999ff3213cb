"""Training rows that are probably mislabelled, or are gross outliers of their class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from wineclass.core.text import format_count, join_truncated, quote_text
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.controls import get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_specimen_folds, iter_folds
from wineclass.inference.level_scores import LevelModel
from wineclass.inference.scaled_table import ScaledTable
from wineclass.uncertainty.measurement.samples import MISSING_VARIANCE
from wineclass.uncertainty.training.rows import TrainingSet
from wineclass.uncertainty.verdicts.class_model import (
    FOLD_COUNT,
    ClassEstimator,
    compute_log_kernel,
    fit_student_t,
    measure_distances,
)
from wineclass.uncertainty.verdicts.conformal import MIN_SPECIMENS

MISLABEL_REASON, OUTLIER_REASON = "fits another class", "outlier"
# A row is mislabelled if another class is e⁴ = 55 times as likely. If 2% of labels are wrong, that
# makes a wrong label the likelier explanation. It must also be typical of that class, and among the
# outer 30% of its own: a narrow class is likelier even for ordinary rows of a wide one around it.
MIN_LOG_RATIO, MIN_OTHER_P_VALUE, MAX_OWN_P_VALUE = 4.0, 0.05, 0.3
# An outlier has a p-value that one in five clean tables would show (Chauvenet's criterion takes one
# in two). Leaving out a genuine row raises the false rejections, so its p-value is also under a
# tenth of the usual alpha.
FALSE_OUTLIERS_PER_TABLE, MAX_OUTLIER_P_VALUE = 0.2, 0.005
# Mistakes of one kind mask each other. So a first pass with these lenient limits chooses the rows
# that the models of the second pass are fitted without.
LENIENT_LOG_RATIO, LENIENT_P_VALUE = 2.0, 0.02
MIN_FREEDOM = 4  # small tables suggest heavier tails by chance, under which nothing is an outlier
MAX_NAMED_SUSPECTS = 20
UNCONTAMINATED_QUANTILE = 0.8  # the tails are fitted below it, so a fifth of the rows may be wrong


def find_suspects(data: Dataset, preprocessing: Sequence[str] = ()) -> pd.DataFrame:
    """Return the rows that another class explains far better, or that are gross outliers.

    Each row is judged by class models that have not seen its specimen. A class of up to five
    specimens is not judged, and neither is a table that has only categorical features.

    Parameters
    ----------
    data : Dataset
        The training table, of one class or more. Rows without a label are ignored.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``, as for `Method`.

    Returns
    -------
    DataFrame
        One row per suspect, indexed by id: its `label`; the `reason`, "fits another class" or
        "outlier"; the `likelier_class`, missing for an outlier; and its `position` in `data`.

    Examples
    --------
    >>> import wineclass as wc
    >>> find_suspects(wc.load_iris().relabel({1: "virginica"}))[["label", "likelier_class"]]
             label likelier_class
    row
    1    virginica         setosa
    """
    positions = np.arange(len(data)) if data.y is None else np.flatnonzero(data.y.notna())
    if not data.numeric.features:
        return _build_table(data.labelled(), np.empty(0, np.intp), np.empty(0, np.intp))
    suspects = list_suspects(ScaledTable(data.labelled(), preprocessing))
    return suspects.assign(position=positions[suspects["position"]])


def describe_suspects(suspects: pd.DataFrame) -> list[str]:
    """Return a sentence that names the result of `find_suspects`, unless it is empty."""
    if suspects.empty:
        return []
    return [f"Check the labels and values of {name_suspects(suspects)}."]


def name_suspects(suspects: pd.DataFrame) -> str:
    """Return the number of suspects, and the first ones' ids with their reasons."""
    rows = suspects[~suspects.index.duplicated()]
    phrases = []
    for row_id, likelier in rows["likelier_class"].head(MAX_NAMED_SUSPECTS).items():
        reason = OUTLIER_REASON if pd.isna(likelier) else f"fits {quote_text(likelier)}"
        phrases.append(f"{quote_text(row_id)} ({reason})")
    count = format_count(len(suspects), "suspect training row")
    return f"{count}: {join_truncated(phrases, len(rows))}"


def list_suspects(table: ScaledTable) -> pd.DataFrame:
    """Return the result of `find_suspects` for a table that is scaled already."""
    training, data = table.training, table.data
    is_suspect, likelier = np.zeros(len(training), bool), np.full(len(training), -1)
    is_judged = table.specimen_counts[training.classes] > MIN_SPECIMENS
    # Controls come from another batch, so they are judged against each other, if they are enough.
    is_control = get_control_mask(data)[training.table_indices]
    control_counts = table.count_specimens(get_control_mask(data))
    is_judged &= ~is_control | (control_counts[training.classes] > MIN_SPECIMENS)
    outlier_p_value = min(
        FALSE_OUTLIERS_PER_TABLE / table.specimen_counts.sum(), MAX_OUTLIER_P_VALUE
    )
    # Levels can speak for a label, but not against it. Counted as independent, they overstate their
    # evidence: on the horse colic table, the claim test then rejected 10% of genuine rows, not 6%.
    level_ratios: FloatArray | float = 0.0
    if data.categorical_features:
        level_ratios = (
            LevelModel(data).compute_held_out_ratios()[training.table_indices].clip(max=0)
        )
    passes = (LENIENT_LOG_RATIO, LENIENT_P_VALUE), (MIN_LOG_RATIO, outlier_p_value)
    for min_log_ratio, max_p_value in passes:
        if not is_judged.any():
            break
        p_values, log_likelihoods = _cross_validate(training, is_judged, is_control, is_suspect)
        own = np.arange(len(training)), training.classes
        log_ratios = log_likelihoods - log_likelihoods[own][:, None] + level_ratios
        log_ratios[(p_values < MIN_OTHER_P_VALUE) | (table.specimen_counts < MIN_SPECIMENS)] = 0
        is_mislabelled = (log_ratios.max(axis=1) > min_log_ratio) & (
            p_values[own] < MAX_OWN_P_VALUE
        )
        likelier = np.where(is_mislabelled, log_ratios.argmax(axis=1), -1)
        is_suspect = is_judged & (is_mislabelled | (p_values[own] < max_p_value))
        if not is_suspect.any():
            break

    # The training set has merged identical rows, and each of them shares the verdict.
    keys = pd.util.hash_pandas_object(data.numeric.X, index=False).to_numpy() + table.class_indices
    by_key = pd.Series(likelier[is_suspect], keys[training.table_indices[is_suspect]])
    by_key = by_key[~by_key.index.duplicated()]
    positions = np.flatnonzero(np.isin(keys, by_key.index))
    return _build_table(data, positions, by_key.loc[keys[positions]].to_numpy())


def _build_table(data: Dataset, positions: IndexArray, likelier: IndexArray) -> pd.DataFrame:
    """Return the table of suspects. `likelier` holds a class index, or -1 for an outlier."""
    columns = {
        "label": data.labels[positions],
        "reason": np.where(likelier < 0, OUTLIER_REASON, MISLABEL_REASON),
        "likelier_class": np.array([*data.classes, None], object)[likelier],
        "position": positions,
    }
    return pd.DataFrame(columns, data.X.index[positions])


def _cross_validate(
    training: TrainingSet,
    is_judged: NDArray[np.bool_],
    is_control: NDArray[np.bool_],
    is_excluded: NDArray[np.bool_],
) -> tuple[FloatArray, FloatArray]:
    """Return each row's p-value and log-likelihood in each class, both (n_rows, n_classes)."""
    classes, class_count = training.classes, len(training.class_slices)
    specimens = pd.factorize(training.groups)[0]
    fold_indices = assign_specimen_folds(classes, specimens, FOLD_COUNT, np.random.default_rng(0))
    distances = np.empty((3, len(training), class_count))
    for _, test in iter_folds(fold_indices):
        is_fitted = ~is_excluded
        is_fitted[test] = False
        is_fitted |= _find_vanished_classes(classes, is_fitted)
        samples = training.observed.take(test)
        for model in ClassEstimator(training.take(is_fitted)).create_models():
            distances[:, test, model.index] = measure_distances(model, samples)
    squares, counts, log_determinants = distances

    own = np.flatnonzero(is_judged), classes[is_judged]
    weights = 1 / np.bincount(specimens)[specimens[is_judged]]
    strata = (classes + class_count * is_control)[is_judged]
    stratum_scales, freedom = fit_student_t(
        squares[own],
        counts[own],
        strata,
        weights,
        2 * class_count,
        UNCONTAMINATED_QUANTILE,
        MIN_FREEDOM,
    )
    scales = np.tile(stratum_scales[:class_count], (len(training), 1))
    scales[own] = stratum_scales[strata]
    squares, dimensions = squares / scales, np.maximum(counts, 1)
    p_values = fdtrc(dimensions, freedom, squares / dimensions)
    untested_counts = training.values.shape[1] - counts
    log_determinants += counts * np.log(scales) - untested_counts * np.log(MISSING_VARIANCE)
    return p_values, compute_log_kernel(squares, counts, freedom) - log_determinants / 2


def _find_vanished_classes(classes: IndexArray, is_fitted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the rows of each class that has no fitted row."""
    return np.bincount(classes, is_fitted)[classes] == 0
