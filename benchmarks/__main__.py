"""Run the speed benchmarks and print the ratios, worst first."""

import pkgutil
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import Timing

SUITES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "speed")])]
HEADER = "| work | interface | wineclass | peer | its time | ratio | target | same answers |"


def format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def format_row(timing: Timing) -> str:
    target = f"{timing.target:g}×" + (" **missed**" if timing.ratio < timing.target else "")
    results_match = {True: "yes", False: "**no**", None: ""}[timing.results_match]
    ours = f"{timing.workload} | {timing.interface} | {format_duration(timing.seconds)}"
    peer = f"{timing.peer} | {format_duration(timing.peer_seconds)}"
    digits = 2 if timing.ratio < 1 else 1
    return f"| {ours} | {peer} | {timing.ratio:.{digits}f}× | {target} | {results_match} |"


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
def main(suites: tuple[str, ...]) -> None:
    """Time the named SUITES, or all of them, beside their peers."""
    timings = []
    for suite in suites or SUITES:
        for timing in import_module(f"benchmarks.speed.{suite}").run():
            click.echo(format_row(timing), err=True)
            timings.append(timing)
    click.echo(f"\n{HEADER}\n{'|---' * 8}|")
    for timing in sorted(timings, key=lambda timing: timing.ratio / timing.target):
        click.echo(format_row(timing))
    if any(timing.results_match is not None and not timing.results_match for timing in timings):
        raise click.ClickException("some answers differ from the peer's")


if __name__ == "__main__":
    main()
