"""The kernel mixture and Wolf's plain formula, with the search for the kernel."""
