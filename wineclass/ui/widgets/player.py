"""The controls that replay a network's training."""

from wineclass.ui.widgets.controls import NumberBox


class Player(NumberBox):
    """`value` is the epoch to show, or 0 for `best_epoch`, whose weights the training kept.

    The browser plays by proposing epochs. It waits until `drawn_value` is its last proposal and
    then skips to the epoch that is due, so a slow computer drops frames instead of queuing them.
    """

    kind = "player"
    step = 1

    def show_epochs(self, epoch_count: int, best_epoch: int, drawn_value: int) -> None:
        """Set the epochs that can be shown. With an `epoch_count` of 0, the player is disabled."""
        self.set_properties(bounds=(0, epoch_count), best_epoch=best_epoch, drawn_value=drawn_value)
