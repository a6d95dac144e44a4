import codecs
import csv
import gzip
import io
import logging
import random
import time
import tracemalloc
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from lstm_toolkit.data.tables import decoding, read_chunks, read_table, read_text
from lstm_toolkit.data.values import as_numbers
from lstm_toolkit.errors import InputError

COLUMNS = {
    "id": ["007", "008", "009"],
    "text": ["Café, 5 €; très bon", 'A "good"\nfilm', "NA"],
    "label": ["null", "good", "None"],
}


def table_text(separator=",", **options):
    return pd.DataFrame(COLUMNS).to_csv(index=False, sep=separator, lineterminator="\n", **options)


def cells(table):
    return {name: [None if cell is pd.NA or cell != cell else cell for cell in table[name]] for name in table}


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


SPELLINGS = {
    "plain": table_text(),
    "semicolons": table_text(";"),
    "tabs": table_text("\t"),
    "bars": table_text("|"),
    "all quoted": table_text(quoting=csv.QUOTE_ALL),
    "byte-order mark": table_text().encode("utf-8-sig"),
    "utf-16": table_text("\t").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + table_text().encode("utf-16-be"),
    "windows-1252": table_text(";").encode("cp1252"),
    "crlf": table_text().replace("\n", "\r\n"),
    "cr": table_text().replace("\n", "\r"),
    "gzip": gzip.compress(table_text().encode(), mtime=0),
    "title": "Reviews of May\n" + table_text(),
    "one-word title": "Reviews\n\n" + table_text(),
    "padded title": "Reviews of May;;\n;;\n" + table_text(";"),
    "title with commas": "Reviews, May 2024, final\n\n" + table_text(),
    "title with another separator": "Reviews, May\nShop: north, south\n" + table_text(";"),
    "separator line": "sep=;\n" + table_text(";"),
    "empty rows": "\n" + table_text().replace("008", "\n,,\n  \n008") + "\n\n",
    "spaces in the header": table_text().replace("id,text,label", " id,text ,label "),
    "trailing separator": table_text().replace("label\n", "label,\n").replace("null\n", "null,\n"),
    "joined files": table_text().replace("009", "id,text,label\n009"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_one_table_read_the_same(write, spelling):
    table = read_table(write(SPELLINGS[spelling]))
    assert cells(table) == COLUMNS
    assert (table.dtypes == "str").all()


def test_sentences_under_unusual_names_with_a_space_after_each_comma(write):
    rows = ["english, french", "I am here., Je suis ici.", "Run!, Cours !", '"Yes, sir.", "Oui, monsieur."']
    table = read_table(write("\n".join([*rows, "We won., On a gagné."])))
    assert list(table) == ["english", "french"]
    assert table["french"].tolist() == ["Je suis ici.", "Cours !", "Oui, monsieur.", "On a gagné."]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text\nGood, really\nBad, sadly\n", {"text": ["Good, really", "Bad, sadly"]}),
        ("text\nGood,really\nBad\nOne, two, three\n", {"text": ["Good,really", "Bad", "One, two, three"]}),
        ('text\n"Good, really"\n""\n"Two\nlines"\n', {"text": ["Good, really", None, "Two\nlines"]}),
        ('text\n"Jaws" is good\nA 5" disk; fine\n', {"text": ['"Jaws" is good', 'A 5" disk; fine']}),
        ("Reviews of May\n\ntext\nGood\nBad\n", {"text": ["Good", "Bad"]}),
        ("value\n1,5\n2,25\n", {"value": ["1,5", "2,25"]}),
        ("text\n快,香\n", {"text": ["快,香"]}),
        (
            "It was good, and long.\nI fell asleep.\n",
            {"column 1": ["It was good, and long.", "I fell asleep."]},
        ),
        ("1.5,2\n3,4\n", {"column 1": ["1.5", "3"], "column 2": ["2", "4"]}),
        (
            "ham\tSee you.\nham\tOn my way.\n",
            {"column 1": ["ham"] * 2, "column 2": ["See you.", "On my way."]},
        ),
        ("2023,2024\n5,9\n", {"2023": ["5"], "2024": ["9"]}),
        ("text,spam\nWin now,spam\nHello,ham\n", {"text": ["Win now", "Hello"], "spam": ["spam", "ham"]}),
        (
            "Any remarks?,How many stars?\nIt was fine.,4\n",
            {"Any remarks?": ["It was fine."], "How many stars?": ["4"]},
        ),
        ("my text,label\n\nNice,good\n\nDull,bad\n", {"my text": ["Nice", "Dull"], "label": ["good", "bad"]}),
        (",text\n0,Nice\n1,Dull\n", {"column 1": ["0", "1"], "text": ["Nice", "Dull"]}),
        ("a,a,,a\n1,2,3,\n", {"a": ["1"], "a (2)": ["2"], "column 3": ["3"], "a (3)": [None]}),
        ('id, text\n1, "Good, really"\n', {"id": ["1"], "text": ["Good, really"]}),
        ('text\tn\n"Jaws\t1\nis "good"\t2\n', {"text": ['"Jaws', 'is "good"'], "n": ["1", "2"]}),
        ("In,,Out\na,b,c,d\n1,2,3,4\n", {"a": ["1"], "b": ["2"], "c": ["3"], "d": ["4"]}),
        ("Place,,Sales\nshop,day,n\nx,1,2\n", {"shop": ["x"], "day": ["1"], "n": ["2"]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": ["1,5", "3,5"], "b": ["2,5", "4,5"]}),
        ("Exported,2024-05-01\n\nday,n\n1,5\n2,6\n", {"day": ["1", "2"], "n": ["5", "6"]}),
        ("a,b\n−3.75,1\n", {"a": ["−3.75"], "b": ["1"]}),
        ("Größe\n5 €\n".encode("cp1252"), {"Größe": ["5 €"]}),
    ],
)
def test_layouts(write, content, expected):
    assert cells(read_table(write(content))) == expected


HEADERLESS = {
    "pairs.tsv": [["Go.", "Va !"], ["Run!", "Cours !"], ["I see.", "Je vois."]],
    "stray marks.tsv": [["Hi.", '"Salut'], ["Who?", 'Qui ?"'], ['"Yes"', "Oui."]],
    "late marks.tsv": [["Wait here.", "Attends " * 200 + "!"]] * 700 + [['"No," he said.', '"Non']],
    "short texts.txt": [["Great film"], ["Too long"], ["Well, it was fine"]],
    "stray marks.txt": [['"Good morning.'], ["He left."], ['So long."']],
    "commas.txt": [["服务很好,下次还会来"], ["很好吃。"], ["快,香,好"]],
    "one text.txt": [["I liked it."]],
    "labelled.csv": [["Great film", "good"], ["Dull", "bad"], ["Fine", "good"]],
    "clips.csv": [["a/one.wav", "yes"], ["b.wav", "no"], ["c.wav", "no"]],
    "steps.csv": [["s1", "0.5", "walk"], ["s2", "0.25", "sit"], ["s3", "1", "run"]],
    "counts.csv": [["1", "2"], ["2", "7"], ["3", "4"]],
}


@pytest.mark.parametrize("name", HEADERLESS)
def test_a_file_without_a_header_keeps_its_first_row(write, name):
    rows, separator = HEADERLESS[name], "\t" if name.endswith(".tsv") else ","
    table = read_table(write("".join(separator.join(row) + "\n" for row in rows), name))
    assert table.to_numpy().tolist() == rows
    assert list(table.columns) == [f"column {number + 1}" for number in range(len(rows[0]))]


@pytest.mark.parametrize(
    ("header", "rows", "is_sure"),
    [
        ("source,target", "go,va\nrun,cours", True),
        ("Reviews", "Great\nDull", True),
        ("Wert", "1\n2", True),
        ("English,French", "Go.,Va !\nRun!,Cours !", False),
        ("Customer feedback", "Great film\nToo long", False),
        ("Produkt,2023,2024", "Apfel,5,6\nBirne,7,8", False),
        ("Any remarks?,Mood", "It was fine.,up\nNot so good.,down\n" * 5, False),
    ],
)
def test_a_header_in_doubt_comes_with_a_warning(write, caplog, header, rows, is_sure):
    assert list(read_table(write(f"{header}\n{rows}")).columns) == header.split(",")
    assert ("as the header" in caplog.text) != is_sure


def test_expected_names_settle_a_doubt(write):
    texts = "I would go and see it again.\nIt was far too long for me.\n"
    assert len(read_table(write("Great film\n" + texts), expected=["Their words"])) == 3
    assert len(read_table(write("their  words\nGreat film\nToo long\n"), expected=["Their words"])) == 2


def test_rows_are_numbered_as_in_a_spreadsheet(write, caplog):
    with caplog.at_level(logging.INFO):
        table = read_table(write('Title here\n\na,b\n"two\nlines",1\n\nx,2\n'))
    assert list(table.index) == [4, 6]
    assert "is row 3" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_far_into_the_file(write, monkeypatch, encoding):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 64)
    table = read_table(write(("text,n\n" + "plain,1\n" * 300 + "café,2\n").encode(encoding)))
    assert list(table["text"]) == ["plain"] * 300 + ["café"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("text,label\nfine,a\nwell, fine,b\nok,c\n", "a.csv", "row 3 has 3 cells"),
        ("text,label\nOh, my, god,a\nno, no, no,b\n", "a.csv", "row 2 has 4 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "a.csv", "row 2 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5\n", "a.csv", "row 3 has only 2 of 3"),
        ("a,b\n" + "x,1\n" * 300 + '"open,2\ny,3\n', "a.csv", "row 302: a quoted cell"),
        ('a,b\n"open,2\ny,3\n"z",4\n', "a.csv", "row 2: a quoted cell"),
        ("", "a.csv", "no rows of data"),
        ("text,label\n\n", "a.csv", "no rows of data"),
        (bytes(range(256)), "a.csv", "not text"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-12], "a.csv.gz", "damaged or cut short"),
        ('{"a": 1}\n\n{"a": \n', "a.jsonl", "row 3: not JSON"),
        ("[1, 2]\n", "a.jsonl", "row 1: not a JSON object"),
        (b"PAR1 cut", "a.parquet", "not a readable Parquet"),
        (b"PK\x03\x04 cut", "a.xlsx", "not a readable .xlsx"),
        (b"\xd0\xcf\x11\xe0", "a.xls", "old or password-protected"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_faults_are_named(write, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content, name))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("送餐很快，味道也好", "gbk"),
        ("Очень скучный фильм", "cp1251"),
        ("Πολύ καλή ταινία", "cp1253"),
        ("정말 재미있어요", "cp949"),
    ],
)
def test_legacy_code_page_is_decoded_and_reported(write, caplog, text, encoding):
    table = read_table(write(("text,label\n" + f"{text},positive\n" * 9).encode(encoding)))
    assert set(table["text"]) == {text}
    assert f"which gives {text!r}. If that is wrong, set encoding=" in caplog.text


def test_a_path_that_is_no_file(write, tmp_path):
    write("a\n1\n", "reviews.csv")
    with pytest.raises(InputError, match=r"Did you mean 'reviews\.csv'"):
        read_table(tmp_path / "review.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("t,x\n1,1.234\n2,5.678\n", [1.234, 5.678]),
        ('t,x\n1,"1,234"\n2,987\n', [1234, 987]),
        ("t;x\n0,5;1.234\n2;5.678\n", [1234, 5678]),
        ("t\tx\n0.5\t1.234\n2\t5.678\n", [1.234, 5.678]),
    ],
)
def test_the_file_tells_its_decimal_mark(write, content, expected):
    assert list(as_numbers(read_table(write(content))["x"])) == expected


@pytest.mark.parametrize("content", ["t;x\n1;1.234\n2;987\n", 't,x\n"0,5","1,234"\n2,987\n'])
def test_a_file_that_does_not_tell_its_decimal_mark(write, content):
    with pytest.raises(InputError, match=r"'x', row 2.*decimal="):
        as_numbers(read_table(write(content))["x"])


def test_json_lines_keep_their_types(write):
    lines = '{"id": "007", "n": 1, "tags": ["a"]}\n\n{"id": "cut \\ud83d", "tags": ["b"], "x": 0.5}\n'
    table = read_table(write(gzip.compress(lines.encode()), "a.jsonl.gz"))
    assert cells(table) == {"id": ["007", "cut ?"], "n": [1, None], "tags": [["a"], ["b"]], "x": [None, 0.5]}
    assert list(table.index) == [1, 3]
    assert [str(dtype) for dtype in table.dtypes] == ["str", "Int64", "object", "float64"]


def test_every_chunk_of_json_lines_has_all_columns(write):
    chunks = read_chunks(write('{"a": 1}\n{"a": 2, "b": 3}\n', "a.jsonl"), 1)
    assert [list(chunk.columns) for chunk in chunks] == [["a", "b"]] * 2


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    days = pd.date_range("2024-01-01", periods=2, tz="Europe/Berlin", name="day")
    frame = pd.DataFrame({"id": ["007", "NA"], "n": pd.array([1, None]), "x": [0.5, 1.5]}, days)
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert cells(table) == {"id": ["007", "NA"], "n": [1, None], "x": [0.5, 1.5], "day": list(days)}
    assert table["n"].dtype == "Int64"


def test_a_workbook_with_a_title_and_a_cover_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported in June"])
    sheet = book.create_sheet("Sales")
    day = datetime(2024, 1, 2)
    for row in [["Sales of May"], [], ["day", "text", "n"], [day, "007", 1], [], [day, 42]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert cells(table) == {"day": [day, day], "text": ["007", "42"], "n": [1, None]}
    assert list(table.index) == [4, 6]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx"])
def test_chunks_add_up_to_the_table(tmp_path, name):
    frame, path = pd.DataFrame({"text": [f"text {n}" for n in range(250)], "n": range(250)}), tmp_path / name
    if name == "a.jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"a.csv": frame.to_csv, "a.parquet": frame.to_parquet, "a.xlsx": frame.to_excel}[name](
            path, index=False
        )
    chunks = list(read_chunks(path, 100))
    assert [len(chunk) for chunk in chunks] == [100, 100, 50]
    pd.testing.assert_frame_equal(pd.concat(chunks), read_table(path))
    assert list(pd.concat(chunks)["text"]) == list(frame["text"])


def test_chunks_do_not_hold_the_file_in_memory(write, monkeypatch):
    monkeypatch.setattr(decoding, "DETECTION_BYTES", 2**20)  # a constant, which is near the size of this file
    path = write("text,label\n" + ("word " * 400 + ",good\n") * 20_000)
    tracemalloc.start()
    try:
        rows = sum(len(chunk) for chunk in read_chunks(path, 500))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == 20_000
    assert peak < path.stat().st_size / 3


def test_limits_on_size(write, tmp_path, monkeypatch):
    frame = pd.DataFrame({"a": [1] * 600, "b": 2})
    monkeypatch.setattr(decoding, "MAX_DECOMPRESSED_BYTES", 1000)
    frame.to_csv(tmp_path / "a.csv.gz")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx")
    for name in ["a.csv.gz", "a.parquet", "a.xlsx"]:
        with pytest.raises(InputError, match="the limit for a compressed file"):
            read_table(tmp_path / name)
    monkeypatch.setattr(decoding, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="has a line of over"):
        read_table(write("x" * 2 * decoding.BLOCK_BYTES))


def test_read_text(write):
    assert read_text(write(gzip.compress("é\r\n\r\nb".encode("utf-16")), "a.txt.gz")) == "é\n\nb"
    assert read_text(write("a\u2028b\n".encode("utf-8-sig"), "a.txt")) == "a\u2028b\n"


PIECES = ["a", "Good", "é", "很", " ", ",", ", ", ";", "\t", "|", '"', "'", "\n", "1", "2.5", "NA", "#", "."]


def test_fuzz_well_formed_files_come_back_whole(write):
    rng = random.Random(0)
    for _ in range(200):
        names = ["text", "label", "id", "note"][: rng.randint(2, 4)]
        rows = [
            [rng.choice("xyz") + "".join(rng.choices(PIECES, k=rng.randint(0, 6))) for _ in names]
            for _ in range(rng.randint(1, 14))
        ]
        stream = io.StringIO()
        csv.writer(stream, delimiter=rng.choice(",;\t|")).writerows([names, *rows])
        table = read_table(write(stream.getvalue().encode(rng.choice(["utf-8", "utf-16"]))))
        assert [list(table.columns), *table.to_numpy().tolist()] == [names, *rows]


def test_fuzz_anything_else_is_read_or_refused_clearly(write):
    rng = random.Random(0)
    pieces = [piece.encode() for piece in [*PIECES, "\n", "\r", "\0", '{"a":', "}"]] + [b"\xff", b"\x81"]
    outcomes = set()
    for _ in range(400):
        path = write(b"".join(rng.choices(pieces, k=rng.randint(0, 25))), rng.choice(["a.csv", "a.jsonl"]))
        try:
            outcomes.add(read_table(path).columns.is_unique)
        except InputError as error:
            outcomes.add("refused" if str(path) in str(error) else error)
    assert outcomes == {True, "refused"}


def test_a_very_wide_row_is_refused_without_quadratic_work(write):
    start = time.process_time()
    with pytest.raises(InputError, match="row 2 has 100001 cells"):
        read_table(write("a,b\n" + ",x" * 100_000))
    assert time.process_time() - start < 3


def test_a_json_number_too_long_for_an_integer_stays_whole(write):
    assert cells(read_table(write(f'{{"id": {10**400}}}\n', "a.jsonl"))) == {"id": [str(10**400)]}
