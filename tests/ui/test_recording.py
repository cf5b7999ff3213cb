import re
from pathlib import Path

import numpy as np
import pytest

from wineclass.io import ErrorColumn
from wineclass.models.methods import Method
from wineclass.ui import scripts
from wineclass.ui.scripts import format_script, omit_argument, record_import, wc

identity = record_import("copy", "copy")


def run_script(*results):
    variables = {}
    exec(format_script(*results), variables)
    return variables


@pytest.mark.parametrize(
    "value",
    [
        "'''\"\\\n); raise SystemExit #",
        (1,),
        {"a\nb": [np.float64(0.1), -np.inf, np.nan], 2: None},
        np.array([[1.5, np.nan]]),
        slice(None, None, 3),
        {"s": ErrorColumn("Fe", 2.0)},
        [Method("neighbors", n_neighbors=k) for k in range(1, 9)],
    ],
)
def test_script_reproduces_a_literal(value):
    np.testing.assert_equal(run_script(identity(value).assign_to("copied"))["copied"], value)


def test_script_numbers_a_name_only_while_its_previous_value_is_needed():
    first = scripts.np.arange(3).assign_to("x")
    second = scripts.np.square(first).assign_to("x")
    assert "x = np.square(x)" in format_script(second)
    total = scripts.np.add(first, second).assign_to("total")
    assert run_script(total)["total"].tolist() == total.value.tolist() == [0, 2, 6]


def test_script_omits_callbacks_and_arguments_of_the_page():
    result = record_import("builtins", "dict")(a=1, progress=print, name=omit_argument("b"))
    assert result.value == {"a": 1, "progress": print, "name": "b"}
    assert format_script(result).endswith("print(dict(a=1))\n")


def test_private_names_and_unrecorded_objects_are_rejected():
    data = wc.load_iris()
    with pytest.raises(AttributeError, match="only public names"):
        data._copy()
    with pytest.raises(TypeError, match="Dataset has no literal"):
        wc.means(data.value)


def test_scripts_import_only_what_the_docs_show():
    root = Path(scripts.__file__).parents[2]
    sources = "".join(path.read_text("utf-8") for path in root.glob("wineclass/ui/**/*.py"))
    pages = [path for path in root.glob("docs/*.md") if path.name != "code-map.md"]
    lines = "".join(path.read_text("utf-8") for path in pages).splitlines()
    imports = re.findall(r'record_import\("(wineclass[\w.]*)", "(\w+)"\)', sources)
    assert imports
    for module, name in imports:
        assert any(module in line and name in line for line in lines), (module, name)
