"""The tutorials open with their samples in one click."""

import pytest

pytestmark = pytest.mark.slow


def test_oils_open_on_their_claims_and_survive_a_reload(user):
    user.click_button("try_oils")
    user.assert_complete()
    results = user.get_numbers("claims")
    assert results.index[~results["accepted"]].tolist() == list("BCE")
    assert "wc.load_oils('samples')" in user.view.summary.script

    assert user.set_controls(batch="a drifted batch").summary.warning
    assert user.get_numbers("claims")["accepted"].mean() < 0.5
    user.set_controls(batch="that batch, with controls")
    results = user.get_numbers("claims")
    assert results["accepted"].mean() > 0.85
    assert user.run_script()[0]["record"].results["p_value"].equals(results["p_value"])
    assert user.app.storage.upload_ids == []
    restored = user.reload()
    assert restored.get_numbers("claims").equals(results)
    restored.app.close()


def test_catalogue_opens_on_a_selection_with_coordinates(user):
    user.open_page("New samples")
    user.click_button("try_catalogue")
    user.assert_complete()
    selected = user.get_numbers("selected")
    assert {"ra", "dec"} <= set(selected)
    assert (selected["true_class"] == "QSO").mean() > 0.85
