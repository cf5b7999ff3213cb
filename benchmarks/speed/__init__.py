"""One module a suite; its `run()` yields `Timing` rows."""
