"""The detection of replicates from ids and group columns."""

import numpy as np
import pandas as pd
import pytest

SPECIMENS = np.arange(12).repeat(3)


def make_table(specimens=SPECIMENS, **columns):
    values = np.random.default_rng(0).normal(size=len(specimens)).round(3)
    return pd.DataFrame(
        {**columns, "x": values, "class": np.array(["red", "white"])[specimens % 2]}
    )


@pytest.mark.parametrize(
    "template",
    [
        "S{0}",
        "S{0}_{1}",
        "oil {0}-rep{1}",
        "S{0}{2}",
        "S{0} ({1})",
        "S{0}.{1}.csv",
        "{3}_{1}",
        "S{0}R{1}",
        "S{0} {2}",
        "S{0}_000{1}",
        "S{0}_spot{1}",
        "S{0} (rep {1})",
    ],
)
def test_read_table_groups_by_id(read, template):
    ids = [
        template.format(specimen, row % 3 + 1, "abc"[row % 3], "ABCDEFGHIJKL"[specimen])
        for row, specimen in enumerate(SPECIMENS)
    ]
    data = read(make_table(sample=ids))
    assert data.X.index.tolist() == ids
    assert data.groups.tolist() == SPECIMENS.tolist()
    assert "36 rows in 12 groups" in data.reading.notes[-1]


@pytest.mark.parametrize("template", ["S{0}", "S{0}_{1}"])
def test_read_table_groups_many_scans(read, template):
    specimens = np.arange(6).repeat(25)
    ids = [template.format(specimen, row % 25) for row, specimen in enumerate(specimens)]
    assert read(make_table(specimens, sample=ids)).groups.tolist() == specimens.tolist()


@pytest.mark.parametrize(
    "ids",
    [
        [f"wine_{row}" for row in range(36)],
        [f"{'rw'[row % 2]}_{row // 2}" for row in range(36)],
        [f"{('Red', 'White')[row % 2]}-{row // 2}" for row in range(36)],
        [f"box{row // 6}-{row}" for row in range(36)],
        [f"RX-{row}" for row in range(35)] + ["STD-1"],
        ["1.2E+018", "1.3E+018"] * 18,
        ["1237648720693750000", "1237648720693760000"] * 18,
    ],
    ids=lambda ids: ids[0],
)
def test_read_table_does_not_group_counters_or_rounded_ids(read, ids):
    assert read(make_table(np.arange(36), objid=ids)).groups is None


@pytest.mark.parametrize("name", ["group", "Specimen", "subject_id", "Bottle No"])
def test_read_table_groups_by_column_name(read, name):
    data = read(make_table(id=[f"A{row}" for row in range(36)], **{name: SPECIMENS}))
    assert (data.reading.roles[name], data.features) == ("group", ["x"])
    assert data.groups.tolist() == SPECIMENS.tolist()


def test_read_table_group_is_not_preferred_as_label(read):
    data = read(make_table(group=SPECIMENS).rename(columns={"class": "country"}))
    assert (data.y.name, data.reading.roles["group"]) == ("country", "group")


def test_read_table_treatment_group_is_no_specimen(read):
    assert read(make_table(group=["treated", "control"] * 18)).groups is None


def test_read_table_stated_group(read):
    table = make_table(sample=[f"S{specimen}" for specimen in SPECIMENS], lot=SPECIMENS // 2)
    assert read(table, group="LOT").groups.tolist() == (SPECIMENS // 2).tolist()
    assert read(table, group="sample").X.index.name == "sample"


def test_read_table_repeated_ids_keep_their_suffixes(read):
    ids = [f"farm{specimen // 3}-{specimen % 3 + 1}" for specimen in SPECIMENS]
    assert read(make_table(sample=ids)).groups.tolist() == SPECIMENS.tolist()
