"""A chemist's and an astronomer's whole job, from the upload to the downloaded result."""

import io

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import wineclass as wc
from tests.ui.user import make_spectra, make_table


def get_button(visitor, name):
    return visitor.page.get_by_role("button", name=name, exact=True)


def expect_summary(visitor, text):
    expect(visitor.page.locator(":not(.wc-busy) > * > .wc-sentence")).to_contain_text(text)


def upload_table(visitor, table, path):
    table.to_csv(path, index=False)
    visitor.upload_file(path)


def drag_pointer(visitor, card_name, start, end):
    """Drag between two values of the chart's x axis."""
    plot = visitor.get_card(card_name).locator(".js-plotly-plot")
    script = "({ _fullLayout: { xaxis } }, values) => values.map(x => xaxis._offset + xaxis.l2p(x))"
    offsets, box, mouse = (
        plot.evaluate(script, [start, end]),
        plot.bounding_box(),
        visitor.tab.mouse,
    )
    mouse.move(box["x"] + offsets[0], y := box["y"] + box["height"] / 2)
    mouse.down()
    mouse.move(box["x"] + offsets[1], y, steps=3)
    mouse.up()


def test_chemist_verifies_spectra_and_saves_the_model(visitor, tmp_path):
    get_button(visitor, "Your table →").click()
    expect_summary(visitor, "178 labelled rows")
    upload_table(visitor, make_spectra(60), tmp_path / "meat.csv")
    get_button(visitor, "Data →").click()
    expect_summary(visitor, "60 spectra with 30 channels.")
    visitor.select_option("Add a step", "Standard normal variate (SNV)")
    expect_summary(visitor, "30 after 1 step")
    drag_pointer(visitor, "before", 1003, 1049)
    expect_summary(visitor, "23 after 2 steps")

    visitor.open_page("New samples")
    visitor.select_option("Method", "PLS-DA")
    samples = make_spectra(2, seed=1).drop(columns="class").assign(declared="beef")
    upload_table(visitor, samples, tmp_path / "batch.csv")
    expect_summary(visitor, "1 of 2 claims accepted")
    report = visitor.download_file(get_button(visitor, "Download the report"))
    assert b"Verification of batch.csv" in report
    get_button(visitor, "Detection limits →").click()
    get_button(visitor, "Model file →").click()
    model = wc.load_model(visitor.download_file(get_button(visitor, "Download the model")))
    assert (model.method.family, model.method.preprocessing[1]) == ("pls_da", "snv")


def test_astronomer_selects_by_color_and_reloads(visitor, tmp_path):
    table = make_table(600, 3, 2, seed=4).rename(columns={"f0": "u", "f1": "g", "f2": "r"})
    table = table.assign(u_err=0.2, g_err=0.1, r_err=0.1)
    visitor.open_page("Your table")
    upload_table(visitor, table[:200], tmp_path / "known.csv")
    visitor.open_view("Derived features")
    get_button(visitor, "Add adjacent colors").click()
    get_button(visitor, "Use only derived ones").click()
    expect(visitor.page.locator(".wc-note")).to_contain_text("In use: “u − g”, “g − r”.")

    visitor.open_page("New samples")
    visitor.select_option("Method", "Linear discriminant")
    targets = table[200:].drop(columns="class").assign(ra=np.arange(400) / 7, dec=-5.5)
    upload_table(visitor, targets, tmp_path / "targets.csv")
    visitor.open_view("Selection")
    expect_summary(visitor, "samples are selected")
    visitor.wait_until_idle()
    before = visitor.get_summary()
    drag_pointer(visitor, "curve", visitor.get_traces("curve")[-1]["x"][0], 0.5)
    expect(get_button(visitor, "Use the target purity")).to_be_visible()
    visitor.wait_until_idle()
    after = visitor.get_summary()
    assert after != before

    visitor.reload_page()
    expect_summary(visitor, after)
    content = visitor.download_file(get_button(visitor, "Download the selection"))
    selected = pd.read_csv(io.BytesIO(content), index_col="id")
    assert after.startswith(f"{len(selected)} samples are selected")
    np.testing.assert_allclose(selected["ra"], targets.set_index("id")["ra"][selected.index], 1e-5)
