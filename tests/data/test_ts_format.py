import gzip

import numpy as np
import pytest

from lstm_toolkit import InputError
from lstm_toolkit.data.ts_format import is_ts, read_ts

NAN = np.nan


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "data.ts").write_bytes(text.encode(encoding))
    return tmp_path / "data.ts"


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_channels_gaps_and_unequal_lengths(tmp_path, encoding, end):
    lines = ["# a: b", "@classLabel true Up dn", "@DATA", "1,2,3:4,?,6:Up", "", "7, NaN:8e-1:dn ", ""]
    file = read_ts(written(tmp_path, end.join(lines), encoding))
    np.testing.assert_array_equal(file.sequences[0], [[1, 4], [2, NAN], [3, 6]])
    np.testing.assert_array_equal(file.sequences[1], [[7, 0.8], [NAN, NAN]])
    assert file.labels.to_dict() == {4: "Up", 6: "dn"}


def test_time_stamps_align_the_channels(tmp_path):
    day = "2024-01-01 00:00"
    text = "@timeStamps true\n@targetLabel true\n@data\n"
    text += f"({day}:10,2),({day}:09,1):({day}:10,5):0.5\n(10,1),(9,2):(9,3):7"
    file = read_ts(written(tmp_path, text))
    np.testing.assert_array_equal(file.sequences[0], [[1, NAN], [2, 5]])
    np.testing.assert_array_equal(file.sequences[1], [[2, 3], [1, NAN]])
    assert file.labels.tolist() == ["0.5", "7"]


def test_a_gzipped_file_without_labels(tmp_path):
    path = tmp_path / "data.TS.gz"
    path.write_bytes(gzip.compress(b"@classLabel false\n@data\n1,2:3,4\n"))
    assert is_ts(path)
    assert read_ts(path).labels is None
    np.testing.assert_array_equal(read_ts(path).sequences, [[[1, 3], [2, 4]]])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1,2:a", "no sequences below an @data"),
        ("@data\n1,x:a", "line 3.*'x'"),
        ("@data\n1,2:a\n1:2:b", "line 4.*2 channels"),
        ("@data\n1,2:3,4:a\n1,2:3,4", "line 4.*promises a label"),
    ],
)
def test_faults_name_their_line(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        read_ts(written(tmp_path, f"@classLabel true a b\n{body}"))
