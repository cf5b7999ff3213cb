"""The scikit-learn tags that the preprocessing steps share."""

from sklearn.utils import Tags


class AllowNanMixin:
    """Declares that an estimator accepts missing values. It goes before `BaseEstimator`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags
