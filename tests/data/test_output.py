import io

import pandas as pd
import pytest

from lstm_toolkit.data.output import write_csv
from lstm_toolkit.data.terminal import printable


class Terminal(io.StringIO):
    def isatty(self):
        return True


def written(frame, stream_type=io.StringIO, **options):
    stream = stream_type()
    write_csv(frame, stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\tA1", "- good"])
def test_formulas_stay_text(text, dtype):
    frame = pd.DataFrame({text: pd.Series([text], dtype=dtype)})
    assert written(frame) == f"'{text}\n'{text}\n"
    assert frame.iloc[0, 0] == text


def test_numbers_and_ordinary_text_are_unchanged():
    frame = pd.DataFrame(
        {"a": ["-1", "+2.5e-3", "a=b", None], "b": [-1.5, 2, 3, 4], 7: [-1, "007", True, "-0,5"]}
    )
    assert written(frame) == 'a,b,7\n-1,-1.5,-1\n+2.5e-3,2.0,007\na=b,3.0,True\n,4.0,"-0,5"\n'


def test_a_line_break_cannot_start_a_row():
    assert written(pd.DataFrame({"a": ["x\r=1"]}), header=False) == '"x\n=1"\n'


def test_repeated_names_and_row_numbers():
    frame = pd.DataFrame([["=a", "b"], ["c", "=d"]], index=[5, 5], columns=["x", "x"])
    assert written(frame) == "x,x\n'=a,b\nc,'=d\n"


def test_escape_codes_are_spelled_out_on_a_terminal_only():
    frame = pd.DataFrame({"a": ["x\x1b[2J"]})
    assert written(frame, Terminal) == "a\nx\\x1b[2J\n"
    assert written(frame) == "a\nx\x1b[2J\n"


def test_printable():
    assert printable("\x1b[31m\r\x07\x9b\u202e\ud83d") == r"\x1b[31m\r\x07\x9b\u202e\ud83d"
    assert printable("café\t很好\n👨\u200d🔧") == "café\t很好\n👨\u200d🔧"
