"""The browser's copy of the state and the uploads, from which a reloaded tab is restored."""

import zlib
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np

from wineclass.ui.state import AppState, Content, Store
from wineclass.ui.state.serialization import decode_state, encode_state
from wineclass.ui.state.sources import load_example_batches
from wineclass.ui.widgets.component import Channel
from wineclass.ui.widgets.files import FileReceiver


class BrowserStorage(FileReceiver):
    """After a reload the browser sends each upload again, and then the `snapshot` it saved."""

    kind = "storage"

    def __init__(self, channel: Channel, store: Store, pages: Container[str]) -> None:
        snapshot, self._initial_contents = encode_state(store.state)
        # The key keeps apart the work of dashboards that were opened on different tables.
        super().__init__(channel, storage_key=f"wineclass {zlib.crc32(snapshot.encode())}")
        self._store, self._pages = store, pages
        self.on_file, store.on_results = self._keep_upload, self._save_results
        self._uploads: dict[str, Content] = {}

    def save_state(self, state: AppState) -> None:
        snapshot, contents = encode_state(state)
        upload_ids = [key for key, content in contents.items() if isinstance(content.value, bytes)]
        self.set_properties(snapshot=snapshot, upload_ids=upload_ids)

    def receive_message(self, *buffers: Any, **message: Any) -> None:
        if "snapshot" in message:
            self.channel.handle_event(self._restore_state, **message)
        else:
            super().receive_message(*buffers, **message)

    def _save_results(self) -> None:
        text = msgspec.json.encode(self._store.saved_results, enc_hook=np.generic.item)
        self.set_properties(results=text.decode())

    def _keep_upload(self, name: str, file_id: str, content: bytes) -> None:
        self._uploads[file_id] = Content(file_id, content)

    def _restore_state(self, snapshot: str, results: str = "{}") -> None:
        self._store.saved_results = msgspec.json.decode(results, type=dict[str, list[Any]])
        uploads, self._uploads = self._uploads, {}
        contents = uploads | load_example_batches() | self._initial_contents
        self._store.state = decode_state(snapshot, contents, self._pages)
