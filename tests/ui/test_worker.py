import threading

import pytest

import wineclass as wc
from tests.ui.user import make_table
from wineclass.core.cancellation import Cancelled, cancel_on, raise_if_cancelled
from wineclass.core.threads import run_in_blocks
from wineclass.ui.worker import MessageQueue, Worker


@pytest.mark.parametrize("replace", [True, False])
def test_submit_runs_only_the_newest_waiting_task(replace):
    worker, started, released, log = Worker(), threading.Event(), threading.Event(), []

    def record(name):
        log.append((name, worker.is_cancelled, worker.is_replaced))

    def block():
        started.set()
        released.wait(30)
        record("first")

    worker.submit(block)
    assert started.wait(30)
    for index in range(50):
        worker.submit(lambda index=index: record(index), replace)
    released.set()
    worker.wait(30)
    worker.close()
    assert log == [("first", replace, replace), (49, False, False)]


def test_stop_message_cancels_only_the_running_handler():
    started, finished, log = threading.Event(), threading.Event(), []

    def handle_message(content, buffers):
        try:
            if content["request"] == "slow":
                started.set()
                while not finished.wait(0.01):
                    raise_if_cancelled()
            raise_if_cancelled()
            log.append(content["request"])
        except Cancelled:
            log.append("cancelled")
        if content["request"] == "stop":
            finished.set()

    queue = MessageQueue(handle_message)
    queue.put({"request": "slow"}, [])
    assert started.wait(30)
    queue.put({"request": "next"}, [])
    queue.put({"request": "stop", "body": {"event": "stop"}}, [])
    finished.wait(30)
    finished.set()
    queue.close()
    assert log == ["cancelled", "next", "stop"]


@pytest.mark.parametrize("family", ["uncertainty", "network"])
def test_cancellation_reaches_a_fit_without_a_callback(family):
    token = threading.Event()
    token.set()
    with cancel_on(token), pytest.raises(Cancelled):
        wc.fit_model(wc.Method(family), wc.load_wine())


def test_cancellation_reaches_the_threads_of_blocks(monkeypatch):
    monkeypatch.setattr("wineclass.core.threads.get_thread_count", lambda: 2)
    token, starts = threading.Event(), []

    def record_block(block):
        starts.append(block.start)
        token.set()

    with cancel_on(token), pytest.raises(Cancelled):
        run_in_blocks(record_block, 100, 1)
    assert len(starts) < 100


def test_cancelled_upload_leaves_the_state_unchanged(user):
    token, previous = threading.Event(), user.state
    token.set()
    with cancel_on(token):
        user.upload_file("mine.csv", make_table())
    assert user.state is previous
    user.assert_complete()


def test_stopped_download_sends_no_file(user):
    view, released = user.open_page("Your table"), threading.Event()
    with view.form.render({}):
        view.add_download("file", "Download", "")
    download, events = view.downloads["file"], []
    download.send_event = lambda *arguments, **details: events.append(arguments)
    download.offer_file("file.txt", lambda: released.wait(30) and b"content")
    download.receive_message()
    assert download.busy
    download.receive_message(event="stop")
    assert not download.busy
    released.set()
    download.worker.wait(30)
    assert events == []
