"""Regenerate the docs' screenshots of the pages: `python -m benchmarks.screenshots`."""

import tempfile
from pathlib import Path

import wineclass as wc
from tests.browser.driver import Visitor, launch_chromium, run_server

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs/images"


def write_training_table(path):
    """Write the wines, with two columns of errors."""
    wine = wc.load_wine()
    errors = (0.02 * wine.X[["Alcohol", "Hue"]]).add_suffix("_err")
    wine.X.join(errors).assign(Cultivar=wine.y).rename_axis("id").to_csv(path)


def iterate_scenes(visitor, table_path):
    """Set up each screenshot as its guide does, and yield its name."""

    def select_table(name):
        visitor.tab.locator(".wc-settings").get_by_label("Data").select_option(name)
        visitor.wait_until_idle()

    def click_buttons(page, view, *names):
        visitor.open_page(page)
        visitor.open_view(view)
        for name in names:
            visitor.page.get_by_role("button", name=name).click()
            visitor.wait_until_idle()

    visitor.open_page("Uncertainty")
    visitor.set_slider("All errors", 0.8)
    yield "uncertainty"
    select_table("moons")
    visitor.open_page("Network")
    visitor.open_view("Decision regions")
    yield "regions"
    click_buttons("Your table", "Columns", "Try the oil spectra")
    yield "claims"
    click_buttons("Your table", "Columns", "Try the sky catalogue")
    click_buttons("Your table", "Derived features", "Add adjacent colors", "Use only derived ones")
    visitor.open_page("New samples")
    yield "selection"
    visitor.open_page("Your table")
    visitor.open_view("Columns")
    visitor.upload_file(table_path)
    yield "your-table"


def main(table_path):
    write_training_table(table_path)
    with run_server() as (_, url), launch_chromium() as browser:
        visitor = Visitor(browser, url)
        visitor.context.set_default_timeout(300_000)  # fits are slow on a busy machine
        visitor.wait_until_idle()
        for name in iterate_scenes(visitor, table_path):
            visitor.tab.locator(".wc-brand").click()  # removes the focus from the last control
            visitor.wait_until_idle()
            visitor.tab.screenshot(path=IMAGE_DIRECTORY / f"{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory) / "known.csv")
