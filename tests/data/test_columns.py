import logging

import pandas as pd
import pytest

from lstm_toolkit.data.columns import choose_column, find_column
from lstm_toolkit.errors import InputError

FRAME = pd.DataFrame(columns=[" Review Text ", "label", "ID", "id", 2024])


@pytest.mark.parametrize(
    ("name", "found"), [("review text", " Review Text "), (" LABEL", "label"), ("ID", "ID"), ("2024", 2024)]
)
def test_case_and_spaces_are_ignored(name, found):
    assert find_column(FRAME, name, "text") == found


def test_an_unknown_name_lists_the_columns_and_suggests_one():
    with pytest.raises(InputError, match=r"'lable'. Did you mean 'label'\?.*'ID', 'id'.*target=NAME"):
        find_column(FRAME, "lable", "target")


def test_a_name_that_fits_two_columns():
    with pytest.raises(InputError, match="series='Id' fits several columns: 'ID', 'id'"):
        find_column(FRAME, "Id", "series")


def test_a_long_list_of_columns_is_cut_short():
    with pytest.raises(InputError, match="'x29' and 470 more"):
        find_column(pd.DataFrame(columns=[f"x{n}" for n in range(500)]), "label", "label")


def test_the_named_column_wins_over_the_candidates():
    assert choose_column(FRAME, "Label", "target", ["id"]) == "label"


def test_the_only_candidate_is_announced(caplog):
    with caplog.at_level(logging.INFO):
        assert choose_column(FRAME, None, "target", ["label"]) == "label"
    assert caplog.messages == ["Using the column 'label' for target."]


@pytest.mark.parametrize(("candidates", "message"), [(["label", "id"], ": 'label', 'id'"), ([], "No column")])
def test_several_candidates_or_none(candidates, message):
    with pytest.raises(InputError, match=f"{message}.*target=NAME"):
        choose_column(FRAME, None, "target", candidates)
