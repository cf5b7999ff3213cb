"""A fitted estimator as JSON and one buffer of plain arrays.

Unlike pickle, decoding calls no function that the input names. It only instantiates classes of
the modules listed here.
"""

import io
from importlib import import_module
from types import FunctionType
from typing import Any, Literal

import numpy as np
import pandas as pd

ALIGNMENT = 64  # bytes; compiled kernels need aligned arrays
ALLOWED_PACKAGES = {
    "wineclass": (
        *("core.calibration", "core.centroids", "core.covariance", "distance", "metrics"),
        *("models.pls", "network", "preprocessing", "search", "uncertainty"),
    ),
    "sklearn": (
        *("_loss", "cross_decomposition", "decomposition", "discriminant_analysis", "dummy"),
        *("ensemble", "kernel_approximation", "linear_model", "neural_network", "pipeline"),
        *("preprocessing", "tree"),
    ),
}


class Encoder:
    """Converts objects to JSON values. Each value that is not a primitive is [tag, *fields]."""

    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        self._references: dict[int, tuple[int, Any]] = {}  # holding the object reserves its id

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self.encode, value)]
        if type(value) is dict:
            return ["dict", *(self.encode(part) for item in value.items() for part in item)]
        if id(value) in self._references:
            return ["reference", self._references[id(value)][0]]
        node = self._encode_object(value)
        self._references[id(value)] = len(self._references), value
        return node

    def _encode_object(self, value: Any) -> list[Any]:
        match value:
            case np.ndarray() if value.dtype.hasobject:
                return ["objects", value.shape, self.encode(value.ravel().tolist())]
            case np.ndarray() | np.generic():
                offset = self.buffer.seek(self.buffer.tell() + -self.buffer.tell() % ALIGNMENT)
                order: Literal["C", "F"] = "F" if np.isfortran(np.asarray(value)) else "C"
                self.buffer.write(np.asarray(value).tobytes(order))
                dtype = np.lib.format.dtype_to_descr(value.dtype)
                tag = "array" if isinstance(value, np.ndarray) else "scalar"
                return [tag, value.shape, self.encode(dtype), offset, order]
            case slice():
                return ["slice", *map(self.encode, (value.start, value.stop, value.step))]
            case pd.Index():
                return ["index", *map(self.encode, (value.to_numpy(), value.name))]
            case pd.Series():
                return ["series", *map(self.encode, (value.to_numpy(), value.index, value.name))]
            case pd.DataFrame():
                return ["frame", *map(self.encode, (value.to_numpy(), *value.axes))]
            case np.random.Generator() | np.random.RandomState():
                return ["generator"]  # generators are used only while fitting
            case FunctionType() | type():
                return ["global", _get_name(value)]
            case tuple():  # a NamedTuple
                return ["record", _get_name(type(value)), self.encode(tuple(value))]
        constructor, arguments, state = (*value.__reduce_ex__(2), None)[:3]
        arguments = arguments if constructor is type(value) else ()
        return ["object", _get_name(type(value)), self.encode(arguments), self.encode(state)]


class Decoder:
    """Reverses `Encoder`. Input that is inconsistent or names another module raises."""

    def __init__(self, buffer: bytes) -> None:
        self._buffer = np.frombuffer(buffer, np.uint8).copy()  # writable and aligned
        self._references: list[Any] = []

    def decode(self, node: Any) -> Any:
        match node:
            case ["list", *items]:
                return list(map(self.decode, items))
            case ["tuple", *items]:
                return tuple(map(self.decode, items))
            case ["dict", *items]:
                parts = list(map(self.decode, items))
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case ["reference", index]:
                return self._references[index]
            case list():
                self._references.append(value := self._decode_object(node))
                return value
        return node

    def _decode_object(self, node: list[Any]) -> Any:
        match node:
            case ["objects", shape, items]:
                return np.fromiter(self.decode(items), object).reshape(shape)
            case ["array" | "scalar" as tag, shape, description, offset, order]:
                dtype = np.lib.format.descr_to_dtype(self.decode(description))
                data = self._buffer[offset : offset + dtype.itemsize * int(np.prod(shape))]
                array = np.frombuffer(data, dtype).reshape(shape, order=order)
                return array if tag == "array" else array[()]
            case ["slice", *bounds]:
                return slice(*map(self.decode, bounds))
            case ["index", values, name]:
                return pd.Index(self.decode(values), name=self.decode(name))
            case ["series", values, index, name]:
                return pd.Series(self.decode(values), self.decode(index), name=self.decode(name))
            case ["frame", *parts]:
                return pd.DataFrame(*map(self.decode, parts))
            case ["generator"]:
                return None
            case ["global", name]:
                return _resolve_name(name)
            case ["record", name, items]:
                return tuple.__new__(_resolve_name(name), self.decode(items))
            case ["object", name, arguments, state]:
                return _build_object(_resolve_name(name), *map(self.decode, (arguments, state)))
        raise ValueError(f"Unknown node {node[:1]!r:.50}")


def _build_object(cls: Any, arguments: tuple[Any, ...], state: Any) -> Any:
    instance = cls.__new__(cls, *arguments)
    _check_tree(cls.__name__, arguments, state)
    if state is not None and hasattr(cls, "__setstate__"):
        instance.__setstate__(state)
    elif state is not None:
        vars(instance).update(state)
    return instance


def _check_tree(class_name: str, arguments: tuple[Any, ...], state: Any) -> None:
    """scikit-learn follows the indices in a tree's nodes without bounds checks."""
    if class_name != "Tree":
        return
    nodes = state["nodes"]
    parents = np.flatnonzero(nodes["left_child"] != -1)
    children = np.stack([nodes["left_child"][parents], nodes["right_child"][parents]])
    features = nodes["feature"][parents]
    is_valid = (children > parents) & (children < len(nodes)) & (features >= 0)
    if state["node_count"] != len(nodes) or not (is_valid & (features < arguments[0])).all():
        raise ValueError("A decision tree has an index out of range")


def _get_name(value: Any) -> str:
    name = f"{value.__module__}:{value.__qualname__}"
    _resolve_name(name)  # a file that could not be opened must not be written
    return name


def _resolve_name(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    package = module_name.partition(".")[0]
    prefixes = tuple(f"{package}.{module}." for module in ALLOWED_PACKAGES.get(package, ()))
    if f"{module_name}.".startswith(prefixes) and ".tests" not in module_name:
        value = getattr(import_module(module_name), attribute)
        kinds = (type, FunctionType) if package == "wineclass" else type
        if isinstance(value, kinds) and value.__module__ == module_name:
            return value
    raise TypeError(f"{name!r:.100} is not allowed in a model file")
