"""The base of components that show a result, which is stale once its inputs have changed."""

from dataclasses import dataclass
from typing import Any

from wineclass.core.exceptions import InputError
from wineclass.ui.widgets.component import Component


@dataclass
class Revisions:
    """The serial numbers of a view's requests, shared by its results."""

    latest: int = 0
    drawing: int = 0
    dim_before: int = 0

    def advance(self) -> int:
        self.latest += 1
        return self.latest


class Result(Component):
    dimmed = False
    revisions: Revisions  # assigned by the view
    revision = 0

    @property
    def is_stale(self) -> bool:
        return self.revision != self.revisions.latest

    def check_current(self) -> None:
        if self.is_stale:
            raise InputError("That result is out of date. Try again when it has been redrawn.")

    def set_result(self, **properties: Any) -> None:
        """Set properties, and record the revision that is being drawn as their origin."""
        with self.channel.batch():
            self.revision = self.revisions.drawing
            self.set_properties(**properties)
            self.update_dimming()

    def update_dimming(self) -> None:
        self.set_properties(dimmed=self.revision < self.revisions.dim_before)
