"""Every public name is documented, and importing it loads only what it needs."""

import inspect
import subprocess
import sys
from annotationlib import Format, get_annotations

import pytest
from numpydoc.docscrape import NumpyDocString

import wineclass as wc


def list_public_methods(cls):
    """Include the methods that scikit-learn's `available_if` wraps in a descriptor."""
    members = (
        getattr(member, "fn", member)
        for name, member in inspect.getmembers_static(cls)
        if not name.startswith(("_", "set_"))
    )
    return [m for m in members if inspect.isfunction(m) and m.__module__.startswith("wineclass.")]


def find_undocumented_parameters(function, docstring):
    sections = NumpyDocString(docstring)
    documented = {
        name.strip(" *")
        for entry in [*sections["Parameters"], *sections["Attributes"]]
        for name in entry.name.split(",")
        if entry.type or "*" in entry.name or "," in entry.name
    }
    return set(inspect.signature(function).parameters) - documented - {"self"}


@pytest.mark.parametrize("name", wc.__all__)
def test_public_object_has_numpydoc(name):
    public = getattr(wc, name)
    docstring = inspect.getdoc(public)
    assert ">>>" in "".join(NumpyDocString(docstring)["Examples"])
    if name != "Comparison":  # only `compare` constructs it
        assert find_undocumented_parameters(public, docstring) == set()
    for method in list_public_methods(public) if inspect.isclass(public) else []:
        assert method.__doc__, method.__qualname__
        assert find_undocumented_parameters(method, inspect.getdoc(method)) == set(), method


@pytest.mark.parametrize("name", wc.__all__)
def test_public_result_is_documented(name):
    public = getattr(wc, name)
    for function in list_public_methods(public) if inspect.isclass(public) else [public]:
        result_type = get_annotations(inspect.unwrap(function), format=Format.STRING)["return"]
        if result_type not in ("None", "Self", "Iterator[None]"):
            entries = NumpyDocString(inspect.getdoc(function))["Returns"]
            assert entries, function.__qualname__
            for entry in entries:
                assert "ndarray" not in entry.type or "shape" in entry.type, function.__qualname__


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        ("import wineclass.cli", {"numpy", "pandas", "sklearn"}),
        (
            "import wineclass as wc; wc.compare(wc.load_wine(), folds=2, repeats=1); wc.read_table",
            {"astropy", "ipywidgets", "numba", "plotly"},
        ),
    ],
)
def test_imports_are_lazy(code, forbidden):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert forbidden.isdisjoint(subprocess.check_output(command, text=True).split())
