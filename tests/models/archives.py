"""Editing the members of a model file, with valid checksums."""

import io
import json
import zipfile

import numpy as np


class Archive:
    """A model file's `header` and `arrays`, and its `other_members` as bytes."""

    def __init__(self, content):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        self.header = json.loads(members.pop("model.json"))
        self.arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(members.pop(name)))
            for name in list(members)
            if name.endswith(".npy")
        }
        self.other_members = members

    def to_bytes(self, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
            archive.writestr("model.json", json.dumps(self.header))
            for name, content in self.other_members.items():
                archive.writestr(name, content)
            for name, array in self.arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)
        return buffer.getvalue()
