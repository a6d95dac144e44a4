"""Damaged input is read, or refused with an `InputError`. Tables, numbers and dates have theirs."""

import io
import random
from dataclasses import fields

import numpy as np
import pytest
import soundfile

from lstm_toolkit import ESTIMATORS, InputError
from lstm_toolkit.cli.jobs import checked_settings, resolve
from lstm_toolkit.data.tables.decoding import existing_file
from lstm_toolkit.data.tables.headers import find_header
from lstm_toolkit.data.ts_format import read_ts
from lstm_toolkit.data.wav import read_wav
from lstm_toolkit.tasks.settings import settings_of

pytestmark = pytest.mark.filterwarnings("error")
WORDS = [
    *[
        "",
        " ",
        "-1",
        "0",
        "1e999",
        "nan",
        "9" * 400,
        "true",
        "null",
        "é",
        "٣",
        "²",
        "\0",
        "~nobody/x",
        "2024-13-45",
    ],
    *[
        ",",
        ":",
        ": ",
        "(",
        ")",
        "[",
        "]",
        "{",
        "?",
        ".",
        "#",
        "@data",
        "\n",
        "\n  ",
        "- ",
        "*a",
        "!!set ",
        '"',
    ],
]


def damaged(rng, sample):
    """`sample` with up to three stretches replaced."""
    for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3])):
        at = rng.randrange(len(sample) + 1)
        sample = sample[:at] + rng.choice(WORDS).encode() + sample[at + rng.choice([0, 1, 1, 4, 12]) :]
    return sample


def assert_read_or_refused(read, cases):
    outcomes = set()
    for case in cases:
        try:
            read(case)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def through(path, read):
    return lambda content: (path.write_bytes(content), read(path))


@pytest.mark.parametrize(
    ("sample", "count"),
    [
        (b"@classLabel true a b\n@data\n1,2,?:4,5,6:a\n7,8:9,1:b\n", 200),
        (b"@timeStamps true\n@targetLabel true\n@data\n(1,2),(2,3):(1,5):0.5\n", 60),
        (b"@timeStamps true\n@data\n(2024-01-01 10:00+01:00,2),(2024-01-01 10:01+01:00,3)\n", 30),
    ],
    ids=["plain", "numbered", "dated"],
)
def test_ts_files(tmp_path, sample, count):
    rng = random.Random(0)
    assert_read_or_refused(through(tmp_path / "a.ts", read_ts), (damaged(rng, sample) for _ in range(count)))


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", "PCM_16"), ("WAV", "FLOAT"), ("FLAC", "PCM_16")])
def test_sound_files(tmp_path, kind, subtype):
    rng, whole = random.Random(0), io.BytesIO()
    soundfile.write(whole, np.sin(np.arange(80)).reshape(40, 2) / 2, 8000, subtype, format=kind)

    def flipped():
        content = bytearray(whole.getvalue())
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(100)] = rng.choice([0, 1, 127, 255])
        return content[: rng.choice([None, None, rng.randrange(100)])]

    def read(path):
        assert np.isfinite(read_wav(path, 16_000)).all()

    assert_read_or_refused(through(tmp_path / "a.wav", read), (flipped() for _ in range(150)))


def test_names_of_files():
    rng = random.Random(0)
    assert_read_or_refused(existing_file, [__file__, *("".join(rng.choices(WORDS, k=2)) for _ in range(200))])


def test_the_table_starts_within_the_rows():
    rng, cells = random.Random(0), [*WORDS, None, 1, 2, 0.5, "text", "Very good.", "a.wav"]
    for _ in range(500):
        rows = [rng.choices(cells, k=rng.randint(0, 4)) for _ in range(rng.randint(0, 6))]
        start, _ = find_header(rows, ["text"])
        filled = [at for at, row in enumerate(rows) if any(c is not None and str(c).strip() for c in row)]
        assert start in (filled or [len(rows)])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_typed_settings(estimator):
    rng, keys = random.Random(0), [declared.name for declared in fields(settings_of(estimator))]
    words = (f"{rng.choice(keys)}={''.join(rng.choices(WORDS, k=rng.randint(1, 2)))}" for _ in range(200))
    assert_read_or_refused(lambda word: checked_settings(estimator, {}, [word]), words)


@pytest.fixture
def read_recipe(tmp_path):
    (tmp_path / "a.csv").touch()
    return through(tmp_path / "a.yaml", lambda path: resolve(str(path), None, None, None, []))


def test_recipes(read_recipe):
    rng = random.Random(0)
    sample = b"estimator: Forecaster\ndata: a.csv\nhorizon: 7\nlevels: [80, 95]\nsearch:\n  units: [8]\n"
    assert_read_or_refused(read_recipe, (damaged(rng, sample) for _ in range(150)))


@pytest.mark.parametrize(
    "line",
    [
        "time: 2024-13-45",
        "data: ~nobody_here/a.csv",
        f"dropout: {10**400}",
        f"levels: [{10**400}]",
        "a: " + "[" * 600,
    ],
    ids=["date", "home", "float", "levels", "nesting"],
)
def test_recipes_that_trip_a_library(read_recipe, line):
    with pytest.raises(InputError):
        read_recipe(f"estimator: Forecaster\ndata: a.csv\n{line}\n".encode())
