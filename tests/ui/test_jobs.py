"""Long computations: what stops them, what leaves them running, and what is stale meanwhile."""

import threading

import pytest

import wineclass as wc
from tests.ui.user import TIMEOUT
from wineclass.evaluation import study
from wineclass.evaluation.sweeps import SWEEPS, score_run
from wineclass.models.fitting import fit_model
from wineclass.ui.pages import study as study_page


class Gate:
    """Records calls, and blocks the third until it is released."""

    def __init__(self):
        self.calls, self.reached, self.released = [], threading.Event(), threading.Event()

    def record_call(self, value):
        self.calls.append(value)
        if len(self.calls) == 3:
            self.reached.set()
            self.released.wait(TIMEOUT)


@pytest.fixture
def gate(user):
    gate = Gate()
    yield gate
    gate.released.set()


@pytest.fixture
def training(user, gate, monkeypatch):
    """The Network view after a finished run, blocked at the third epoch of the next."""
    view = user.open_page("Network")

    def fit_through_gate(*arguments, callback=lambda curves: None, **options):
        def report_epoch(curves):
            gate.record_call(len(curves["train"]) - 1)
            return callback(curves)

        return fit_model(*arguments, callback=report_epoch, **options)

    monkeypatch.setattr(wc, "fit_model", fit_through_gate)
    user.move_controls(trainer="rp")
    assert gate.reached.wait(TIMEOUT)
    return view


def press_button(view, event):
    view.summary.receive_message(event=event)


def test_network_stale_results_cannot_be_downloaded(user, training, gate):
    assert user.download_file(training.cards["confusion"], event="csv") is None
    assert "out of date" in user.app.alert.text
    gate.released.set()
    assert user.download_file(user.view.cards["confusion"], event="csv")
    user.assert_complete()


def test_network_changed_method_restarts_training(user, training, gate):
    user.move_controls(trainer="lm")
    gate.released.set()
    user.assert_complete()
    assert gate.calls[:4] == [1, 2, 3, 1]
    assert "trainer='lm'" in training.summary.script


def test_network_test_row_and_pin_leave_training_running(user, training, gate):
    user.move_controls(row=7)
    user.get_control("pin").receive_message()
    gate.released.set()
    user.assert_complete()
    user.set_controls(row=8)
    assert gate.calls == list(range(1, len(gate.calls) + 1))
    assert len(gate.calls) > 3
    sample_id = user.state.split.test.X.index[8]
    assert user.get_content("diagram")["title"].startswith(f"Sample {sample_id} ")
    assert "max_epochs" not in training.summary.script


def test_network_stop_keeps_the_weights_until_resumed(user, training, gate):
    press_button(training, "stop")
    gate.released.set()
    assert user.set_controls(row=3).summary.stopped
    assert gate.calls == [1, 2, 3]
    assert "max_epochs=3" in training.summary.script
    assert str(user.get_numbers("confusion")) in user.run_script()[1]
    press_button(training, "resume")
    user.assert_complete()
    assert "max_epochs" not in training.summary.script
    assert len(user.get_numbers("curves")) > 4


@pytest.mark.slow
def test_compare_stop_disables_the_report(user):
    view = user.open_page("Compare", repeats=1)
    assert not view.downloads["report"].dimmed
    user.move_controls(repeats=10)
    press_button(view, "stop")
    assert user.set_controls(score="log_loss").summary.stopped
    assert view.downloads["report"].dimmed
    assert user.download_file(view.downloads["report"]) is None
    user.set_controls(repeats=1)
    user.assert_complete()
    assert not view.downloads["report"].dimmed


@pytest.fixture
def sweep(user, gate, monkeypatch):
    """The Study view, blocked at the third of a sweep's six runs."""
    runs = [run for run in SWEEPS["types"] if run[1:3] == ("fit", "lm") and run.neurons == 10]

    def run_through_gate(runs, seed):
        for run in runs:
            gate.record_call((run, seed))
            yield score_run(run, seed)

    monkeypatch.setitem(SWEEPS, "types", runs)
    monkeypatch.setattr(study_page, "run_sweep", run_through_gate)
    view = user.open_page("Study")
    user.move_controls(part="types")
    assert gate.reached.wait(TIMEOUT)
    return view


@pytest.mark.slow
def test_study_stopped_sweep_waits_for_resume(user, sweep, gate):
    press_button(sweep, "stop")
    gate.released.set()
    user.set_controls(standard_split=True)
    user.select_table("iris")
    user.open_page("Data")
    user.open_page("Study")
    assert user.click_card("figures", row=1).summary.stopped
    assert sweep.summary.sentence.startswith("2 of 6 networks")  # the third was interrupted
    press_button(sweep, "resume")
    user.assert_complete()
    assert sweep.summary.sentence.startswith("6 of 6 networks")
    assert len(gate.calls) == 7


@pytest.mark.slow
def test_study_keeps_the_runs_of_each_seed(user, sweep, gate):
    user.select_page("Data")
    gate.released.set()
    sweep.worker.wait(TIMEOUT)
    assert len(gate.calls) == 6
    user.open_page("Study")
    runs = user.get_numbers("chart")
    user.set_controls(seed=1)
    assert not user.get_numbers("chart")["mse"].equals(runs["mse"])
    user.set_controls(seed=0)
    assert user.get_numbers("chart").equals(runs)
    assert len(set(gate.calls)) == len(gate.calls) == 12


@pytest.mark.slow
def test_study_stopped_kmeans_states_the_total(user, gate, monkeypatch):
    iterate_rows = study.iter_kmeans_rows

    def iterate_through_gate(start):
        for row in iterate_rows(n_seeds=2, start=start):
            gate.record_call(row)
            yield row

    monkeypatch.setattr(study, "iter_kmeans_rows", iterate_through_gate)
    view = user.open_page("Study")
    user.move_controls(part="kmeans")
    assert gate.reached.wait(TIMEOUT)
    press_button(view, "stop")
    gate.released.set()
    assert user.view.summary.sentence.startswith("3 of 80 ")
    press_button(view, "resume")
    user.assert_complete()
    assert len(user.get_numbers("figures")) == len(gate.calls) == 80


@pytest.mark.slow
def test_study_sweep_script_reproduces_the_runs(user, monkeypatch):
    runs = [run for run in SWEEPS["types"] if run.trainer == "lm" and run.neurons == 10]
    monkeypatch.setitem(SWEEPS, "types", runs)
    user.open_page("Study", part="types")
    user.assert_complete()
    shown = user.get_numbers("chart")
    assert len(shown) == 24
    user.click_card("figures", row=12)
    assert user.get_content("chart")["title"].endswith("random split")
    assert sorted(user.run_script()[0]["runs"]["mse"]) == sorted(shown["mse"])


def test_stop_is_shown_before_the_thread_reaches_a_checkpoint(user, training, gate):
    press_button(training, "stop")
    assert (training.summary.busy, training.summary.stopped) == (False, True)


def test_partial_results_are_dropped_until_the_browser_has_painted(user, monkeypatch):
    monkeypatch.setattr("wineclass.ui.view.REDRAW_INTERVAL", 0)
    view = user.open_page("Your table")
    assert [view.checkpoint(0.1), view.checkpoint(0.2)] == [True, False]
    view.summary.receive_message(event="painted")
    assert view.checkpoint(0.3)
    assert view.summary.progress == 0.3


@pytest.mark.parametrize("is_stopped", [False, True])
def test_network_views_share_one_training(user, training, gate, is_stopped):
    if is_stopped:
        press_button(training, "stop")
    user.app.view_tabs.children[0].receive_message(value="Decision regions")
    gate.released.set()
    assert user.view.summary.stopped == is_stopped
    curves = user.get_numbers("curves")
    assert user.open_view("Network", "Overview").summary.stopped == is_stopped
    assert user.get_numbers("curves").equals(curves)
    assert not training.cards["confusion"].is_stale
    assert gate.calls == list(range(1, len(curves)))


@pytest.mark.slow
@pytest.mark.parametrize("is_stopped", [False, True])
def test_study_reload_keeps_the_runs_and_starts_none(user, sweep, gate, is_stopped):
    if is_stopped:
        press_button(sweep, "stop")
    gate.released.set()
    runs = user.get_numbers("chart")
    restored = user.reload()
    assert restored.get_numbers("chart").equals(runs)
    assert restored.view.summary.stopped == is_stopped
    assert (len(gate.calls), len(runs)) == ((3, 2) if is_stopped else (6, 6))
    press_button(restored.view, "resume")
    restored.assert_complete()
    assert len(restored.get_numbers("chart")) == 6
    restored.app.close()
