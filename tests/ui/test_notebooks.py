"""The notebooks run in a real kernel. They share one, since starting it takes most of the time."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from wineclass.ui.notebooks import NativeKernelSpecManager

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("dashboards/*.ipynb"))
LESSONS = ["data", "kmeans", "neighbors", "network", "uncertainty"]
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
SET_UP = """
%reset -f
import ipywidgets, wineclass
created_widgets = []
ipywidgets.Widget.on_widget_constructed(created_widgets.append)
"""
CHECK_PAGE = """
[dashboard] = [widget for widget in created_widgets if isinstance(widget, wineclass.Dashboard)]
assert dashboard.wait_for_result()["summary"]
assert not dashboard.view.summary.problem, dashboard.result["summary"]
"""
# Moves each control to each option, or to both ends. Only the first options of a long menu.
CHECK_LIVE_VIEW = """
charts = [widget for widget in created_widgets if isinstance(widget, wineclass.Chart)]
for control in controls:
    match control:
        case ipywidgets.Dropdown(): values = control.options[:10]
        case ipywidgets.Checkbox(): values = [False, True]
        case _: values = [control.min, control.max]
    initial_value, figure_texts = control.value, set()
    for control.value in values:
        figure_texts.add(charts[0].figure.to_json())
    assert len(figure_texts) > 1, f"{control.description} changes nothing"
    control.value = initial_value
"""
CHECK_EXERCISES = """
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
slider.value = 7
dashboard.settings = {"metric": "lorentzian", "scaling": "none"}
peer = KNeighborsClassifier(7, metric=lambda x, y: np.log(1 + abs(x - y)).sum(), algorithm="brute")
expected = confusion_matrix(test.y, peer.fit(train.X, train.y).predict(test.X))
assert dashboard.wait_for_result()["confusion"].to_numpy().tolist() == expected.tolist()
assert label.value == f"Misclassified test rows: {expected.sum() - expected.trace()}"
dashboard.settings = {"metric": "cosine"}
bar_index = dashboard.wait_for_result()["metrics"].index.get_loc("lorentzian")
dashboard.view.cards["metrics"].receive_message(event="click", y=bar_index)
assert dashboard.settings["metric"] == "lorentzian"
dashboard.wait_for_result()
del METRICS["lorentzian"]
"""


@pytest.fixture(scope="module")
def client():
    client = NotebookClient(nbformat.v4.new_notebook(), kernel_name="python3", timeout=600)
    client.create_kernel_manager().kernel_spec_manager = NativeKernelSpecManager()
    with client.setup_kernel(cwd=ROOT / "dashboards", env=os.environ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_has_no_outputs_and_its_widgets_respond(path, client):
    client.nb = notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    checks = [CHECK_PAGE]
    checks += [CHECK_LIVE_VIEW] if path.stem in LESSONS else []
    checks += [CHECK_EXERCISES] if path.stem == "neighbors" else []
    new_cell = nbformat.v4.new_code_cell
    notebook.cells = [new_cell(SET_UP), *notebook.cells, *map(new_cell, checks)]
    notebook.cells.append(new_cell("dashboard.close()"))
    for index, cell in enumerate(notebook.cells):
        client.execute_cell(cell, index)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any(WIDGET_VIEW in output.get("data", {}) for output in outputs)
