"""The example tables: two from scikit-learn's copies, four synthetic ones, and the tutorials'."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import datasets

from wineclass.data.dataset import Dataset
from wineclass.data.tutorials import load_catalogue, load_oils

# The donors of the wine data stated no units, so none are claimed.
WINE_FEATURES = [
    "Alcohol",
    "Malic acid",
    "Ash",
    "Alkalinity of ash",
    "Magnesium",
    "Total phenols",
    "Flavonoids",
    "Nonflavonoid phenols",
    "Proanthocyanins",
    "Color intensity",
    "Hue",
    "OD280/OD315",
    "Proline",
]
IRIS_FEATURES = ["Sepal length", "Sepal width", "Petal length", "Petal width"]


def load_wine() -> Dataset:
    """Load the wines of Forina et al.: chemical analyses of cultivars 1, 2 and 3.

    Returns
    -------
    Dataset
        178 samples with 13 features.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_wine().classes
    [1, 2, 3]
    """
    X, y = datasets.load_wine(return_X_y=True)
    return _build_dataset("wine", X, WINE_FEATURES, pd.Series(y + 1, name="Cultivar"), {})


def load_iris() -> Dataset:
    """Load the irises that Anderson measured and Fisher published.

    Returns
    -------
    Dataset
        150 samples with 4 features, in cm.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_iris().classes
    ['setosa', 'versicolor', 'virginica']
    """
    iris = datasets.load_iris()
    species = pd.Series(iris.target_names[iris.target], name="Species")
    units = dict.fromkeys(IRIS_FEATURES, "cm")
    return _build_dataset("iris", iris.data, IRIS_FEATURES, species, units)


def load_moons() -> Dataset:
    """Generate two interleaved half circles.

    Returns
    -------
    Dataset
        The same 300 samples on every call, with features x1 and x2.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_moons().classes
    ['A', 'B']
    """
    return _build_synthetic("moons", *datasets.make_moons(300, noise=0.2, random_state=0))


def load_circles() -> Dataset:
    """Generate two concentric circles.

    Returns
    -------
    Dataset
        The same 300 samples on every call, with features x1 and x2.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_circles().classes
    ['A', 'B']
    """
    X, y = datasets.make_circles(300, noise=0.12, factor=0.5, random_state=0)
    return _build_synthetic("circles", X, y)


def load_blobs() -> Dataset:
    """Generate three isotropic Gaussian clusters that overlap slightly.

    Returns
    -------
    Dataset
        The same 300 samples on every call, with features x1 and x2.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_blobs().classes
    ['A', 'B', 'C']
    """
    X, y = datasets.make_blobs(300, centers=[[-2, -1], [2, -1], [0, 2.5]], random_state=0)
    return _build_synthetic("blobs", X, y)


def load_xor() -> Dataset:
    """Generate four Gaussian clusters, of which the diagonally opposite ones share a class.

    Returns
    -------
    Dataset
        The same 300 samples on every call, with features x1 and x2.

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.load_xor().classes
    ['A', 'B']
    """
    centers = [[-1, -1], [-1, 1], [1, 1], [1, -1]]
    X, y = datasets.make_blobs(300, centers=centers, cluster_std=0.45, random_state=0)
    return _build_synthetic("xor", X, y % 2)


def _build_synthetic(name: str, X: ArrayLike, class_indices: ArrayLike) -> Dataset:
    y = pd.Series(np.array(["A", "B", "C"]).take(np.asarray(class_indices)), name="Class")
    return _build_dataset(name, X, ["x1", "x2"], y, {})


def _build_dataset(
    name: str, X: ArrayLike, features: list[str], y: pd.Series, units: dict[str, str]
) -> Dataset:
    ids = pd.RangeIndex(1, len(y) + 1, name="row")
    table = pd.DataFrame(np.asarray(X), ids, features)
    return Dataset(table, y.set_axis(ids), name=name, units=units)


EXAMPLES: dict[str, Callable[..., Dataset]] = {
    "wine": load_wine,
    "iris": load_iris,
    "oils": load_oils,
    "catalogue": load_catalogue,
    "moons": load_moons,
    "circles": load_circles,
    "blobs": load_blobs,
    "xor": load_xor,
}
