import importlib.util
import keyword
import re
import shutil

import pytest

from adrstats import ADRError, datasets

# rows, columns, missing cells, response, its mean
EXPECTED = {
    "auto_mpg": (398, 9, 6, "mpg", 23.5146),
    "concrete": (1030, 9, 0, "strength", 35.8180),
    "doctor_visits": (2019, 8, 0, "visits", 2.9222),
    "election": (944, 10, 0, "dole", 0.4163),
    "meats": (215, 103, 0, "fat", 18.1423),
    "nhefs": (1629, 16, 156, "weight_change", 2.6382),
    "pbc": (418, 20, 1033, "days", 1917.7823),
    "penguins": (344, 8, 19, "body_mass", 4201.7544),
    "travel_mode": (840, 9, 0, "chosen", 0.25),
}


def test_every_file_is_listed():
    assert (
        datasets.names() == list(EXPECTED) == sorted(f.stem for f in datasets._find_directory().glob("*.csv"))
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_shape_and_response_mean(name):
    rows, columns, missing_count, response, mean = EXPECTED[name]
    data = datasets.load(name)
    assert data.shape == (rows, columns)
    assert data.isna().sum().sum() == missing_count
    assert data[response].mean() == pytest.approx(mean, abs=1e-4)
    assert all(column.isidentifier() and not keyword.iskeyword(column) for column in data)


@pytest.mark.parametrize("name", EXPECTED)
def test_description_covers_every_column_and_the_terms(name):
    lines = datasets.describe(name).splitlines()
    labels = [line.split("  ")[0] for line in lines if "  " in line and not line.startswith(" ")]
    columns = " ".join(datasets.load(name))
    for first, last in re.findall(r"(\w+) to (\w+)", "\n".join(labels)):
        columns = re.sub(f"{first} .* {last}", f"{first} to {last}", columns)
    assert " ".join(labels) == f"{columns} Credit Source Licence Changes"
    assert max(map(len, lines)) <= 80


def test_errors_in_the_source_of_auto_mpg_are_corrected():
    cars = datasets.load("auto_mpg")
    assert cars["model_year"].value_counts()[[1980, 1981, 1982]].tolist() == [29, 29, 31]
    assert not cars["name"].str.contains("Acceleration").any()


def test_each_traveller_chose_one_of_four_modes():
    trips = datasets.load("travel_mode")
    assert (trips.groupby("traveller")["chosen"].agg(["size", "sum"]) == [4, 1]).all(axis=None)
    assert list(trips["mode"].cat.categories) == ["car", "air", "train", "bus"]


def test_tecator_permission_note_ships_with_the_data():
    notice = " ".join((datasets._find_directory() / "NOTICE").read_text(encoding="utf-8").split())
    assert "can be redistributed as long as this permission note is attached" in notice


def test_each_load_is_a_fresh_copy():
    first = datasets.load("concrete")
    first["age"] = 0
    assert datasets.load("concrete")["age"].max() == 365


@pytest.mark.parametrize("function", [datasets.load, datasets.describe])
@pytest.mark.parametrize("name", ["cars", "../datasets/concrete", None, ["concrete"]])
def test_unknown_name_lists_the_choices(function, name):
    with pytest.raises(ADRError, match="auto_mpg, concrete"):
        function(name)


def test_files_are_found_where_a_wheel_puts_them(tmp_path):
    shutil.copytree(datasets._find_directory(), tmp_path / "adrstats" / "_datasets")
    spec = importlib.util.spec_from_file_location(
        "copy", shutil.copy(datasets.__file__, tmp_path / "adrstats")
    )
    installed = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(installed)
    assert installed.load("penguins").equals(datasets.load("penguins"))
