"""Read numbers as people write them: decimal commas, thousands separators, currency signs and units."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_numeric_dtype

from lstm_toolkit.data.cells import MONTH_PATTERN, MOSTLY, cell_error, distinct_texts, folded, sample_texts
from lstm_toolkit.data.schema import FILE_SCHEMA, TRAINING_SCHEMA, NumberFormat, TableSchema, get_schema
from lstm_toolkit.data.values.missing import check_sentinels
from lstm_toolkit.errors import InputError

OTHER_MARK = {".": ",", ",": "."}
SPACES = " \u00a0\u202f\u2009"
# Ł is the byte of £ in Windows-1250, which the detector may choose when no other byte is non-ASCII.
CURRENCY = "[$€£¥₹₩₽₺円元원Ł]"
# Any short word can follow a number. Only currencies can precede it, because `SKU 12` is an identifier.
_UNIT_SUFFIX = (
    f"[0-9)](?![A-Z]{{1,2}}$)"  # not a code such as `2XL` or `5G`
    f"[{SPACES}]?(?!(?i:[ap]m$|{MONTH_PATTERN}))"  # not `10 AM` or `3 May`
    "([A-Za-zÀ-ž°µμΩ℃][A-Za-zÀ-ž°µμ²³/%]{0,9}[.]?)$"
)
_UNIT_PREFIX = (
    f"^(USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|US\\$|R\\$|Rs\\.?|kr\\.?)[{SPACES}]?"
)
_POINT_PROOF = re.compile(r"(?![-+]?[1-9][0-9]{0,2}\.[0-9]{3}$).*\.")
_PROBE_CELL_COUNT = 100


def as_numbers(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """Return the column as float64, with NaN for empty cells and markers such as `NA`.

    `decimal` is "." or ",". Without it the mark is the one that the column's own values show, or else that of
    the training file or of the column's file, which `column.attrs` describes.
    """
    if decimal not in (None, *OTHER_MARK):
        raise InputError(f"decimal={decimal!r} is not allowed. Use decimal=. or decimal=,")
    if column.dtype == object:
        column = column.infer_objects()
    training = get_schema(column, TRAINING_SCHEMA)
    if _is_typed_number(column):
        numbers = column.to_numpy("float64", na_value=np.nan)
    else:
        stored = training.number_formats.get(folded(column.name)) if training else None
        if training and stored and decimal == training.overrides.get("decimal"):
            decimal = None  # It described the training file, and `stored` records it.
        numbers, number_format = _parse_column(column, decimal, stored)
        if stored and stored["unit"] and number_format["unit"].lower() not in ("", stored["unit"].lower()):
            problem = f"has another unit than the training data, which was in {stored['unit']}. Convert it."
            raise cell_error(column[~np.isnan(numbers)], problem)
    if (is_infinite := np.isinf(numbers)).any():
        raise cell_error(column[is_infinite], "is not a finite number. Correct it, or empty the cell.")
    if training and training.na_values is None:
        check_sentinels(numbers, column)
    return pd.Series(numbers, index=column.index, name=column.name)


def is_numeric(column: pd.Series) -> bool:
    """Tell from a sample whether the column holds numbers. A few typos pass, for `as_numbers` to name."""
    if is_numeric_dtype(column):
        return True
    if column.dtype == "str":
        with suppress(pa.ArrowInvalid):  # A wide table asks this of thousands of plain columns.
            return bool(np.isfinite(_floats(column)).any())
    bare = _strip_symbols(_split_unit(sample_texts(column))[0])
    return len(bare) > 0 and bool((_fits(bare, ".") | _fits(bare, ",")).mean() >= MOSTLY)


def infer_number_format(column: pd.Series, decimal: str | None) -> NumberFormat | None:
    """Return the format of a column of numbers stored as text, and None for any other column."""
    if infer_dtype(column) != "string" or not is_numeric(column):
        return None
    try:
        return _parse_column(column, decimal, None)[1]
    except InputError:  # `as_numbers` raises it again if the task uses this column.
        return None


def infer_decimal_marks(cells: list[str], delimiter: str) -> tuple[str | None, str | None]:
    """Return the decimal mark that the first `cells` of a file prove, and the default for its columns."""
    texts = pd.Series(cells, dtype="str").str.strip()
    bare = _strip_symbols(texts)
    point, comma = _fits(bare, "."), _fits(bare, ",")
    proven = {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
    mark = next(iter(proven)) if len(proven) == 1 else None
    if delimiter != "," or mark == ".":
        return mark, mark
    # A comma delimiter implies a decimal point, except where quoted cells such as "1,687" may be decimals:
    # beside dates such as 31.12.2024, or if each has one digit before the comma and no currency sign.
    quoted = texts[point & comma & texts.str.contains(",", regex=False).to_numpy(bool)]
    has_dotted_dates = texts.str.match(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2}").any()
    is_ambiguous = len(quoted) and (has_dotted_dates or quoted.str.fullmatch(r"-?[1-9],[0-9]{3}( ?€)?").all())
    is_ambiguous = (
        is_ambiguous and not texts.str.match("[0-9]{1,2}/(?:1[3-9]|[23][0-9])/").any()
    )  # 12/31/2024
    has_grouped_euros = texts.str.fullmatch(rf"[1-9][0-9]*\.[0-9]{{3}}[{SPACES}]?(€|EUR)").any()
    return mark, None if proven or is_ambiguous or has_grouped_euros else "."


def _is_typed_number(column: pd.Series) -> bool:
    return is_numeric_dtype(column) or infer_dtype(column) in ("decimal", "mixed-integer-float")


def _parse_column(
    column: pd.Series, decimal: str | None, stored: NumberFormat | None
) -> tuple[np.ndarray, NumberFormat]:
    if column.dtype == "str" and decimal != ",":
        with suppress(pa.ArrowInvalid):  # Plain numbers, the usual case, need none of the slower steps.
            numbers, has_point = _floats(column), column.str.contains(".", regex=False)
            if not has_point.any():
                return numbers, NumberFormat(decimal=decimal, marks="", unit="")
            is_default = (_get_training_mark(column, stored, ".") or column.attrs.get("decimal")) == "."
            if (
                decimal
                or (is_default and has_point.sum() == column.count())
                or any(map(_POINT_PROOF.match, column.iloc[:_PROBE_CELL_COUNT].dropna().tolist()))
            ):
                return numbers, NumberFormat(decimal=".", marks=".", unit="")
    texts, indices = distinct_texts(column)
    bare, unit = _split_unit(texts)
    if unit and (lacks_unit := (bare == texts) & ~texts.str.fullmatch("0+([.,]0+)?")).any():
        raise cell_error(texts[lacks_unit], f"is not a number in {unit}, as the other rows are. Correct it.")
    bare = _strip_symbols(bare)
    fits = {mark: _fits(bare, mark) for mark in OTHER_MARK}
    if (is_other := ~fits["."] & ~fits[","]).any():
        problem = "is not a number. Correct it, or name it with na_values= if it marks a missing value."
        raise cell_error(texts[is_other], problem)
    marks = "".join(mark for mark in OTHER_MARK if bare.str.contains(mark, regex=False).any())
    mark = decimal or (_choose_mark(column, texts, bare, fits, stored) if marks else ".")
    if not fits[mark].all():
        reason = f"decimal={mark} is set" if decimal else f"other rows have {mark!r} as their decimal mark"
        raise cell_error(texts[~fits[mark]], f"does not fit: {reason}. Write all the numbers the same way.")
    number_format = NumberFormat(decimal=mark if marks else decimal, marks=marks, unit=unit)
    return np.append(_convert(bare, mark), np.nan)[indices], number_format


def _choose_mark(
    column: pd.Series,
    texts: pd.Series,
    bare: pd.Series,
    fits: dict[str, np.ndarray],
    stored: NumberFormat | None,
) -> str:
    """Decide from the column's values, then from the training file, then from the column's file."""
    fits_both, has_mark = fits["."] & fits[","], bare.str.contains("[.,]").to_numpy(bool)
    ambiguous = bare[fits_both & has_mark]
    written_mark = "," if ambiguous.str.contains(",", regex=False).any() else "."
    training_mark, file_mark = _get_training_mark(column, stored, written_mark), column.attrs.get("decimal")
    if not fits_both.all():
        mark = max(fits, key=lambda mark: fits[mark].sum())
        # A single `1,5` must not make every `1.234` around it a thousand times larger.
        grouped_count = ambiguous.str.contains(OTHER_MARK[mark], regex=False).sum()
        if mark in (training_mark, file_mark) or grouped_count <= 10 * (~fits_both).sum():
            return mark
    elif training_mark:
        return training_mark
    elif _continues_integers(ambiguous, bare[~has_mark], written_mark):
        # `987` beside `1.052` suggests thousands, which the file's delimiter must confirm.
        schema = get_schema(column, FILE_SCHEMA) or TableSchema()
        if OTHER_MARK[written_mark] == (
            file_mark or (schema.delimiter == "," and not schema.decimal and ".")
        ):
            return OTHER_MARK[written_mark]
    elif file_mark:
        return file_mark
    raise cell_error(
        texts[fits_both & has_mark],
        "could have three decimals or a thousands separator. "
        "Set decimal=. if the decimal mark is a point, or decimal=, if it is a comma.",
    )


def _get_training_mark(column: pd.Series, stored: NumberFormat | None, written_mark: str) -> str | None:
    """Return the column's decimal mark in training, unless its file was evidently saved in another locale."""
    training, own = get_schema(column, TRAINING_SCHEMA), get_schema(column, FILE_SCHEMA) or TableSchema()
    if training is None or stored is None:
        return None
    mark = stored["decimal"] or training.decimal
    if own.decimal not in (None, training.decimal or mark):
        return None
    is_new_mark = written_mark not in stored["marks"]
    return None if is_new_mark and own.delimiter == "," != training.delimiter else mark


def _continues_integers(ambiguous: pd.Series, integers: pd.Series, written_mark: str) -> bool:
    """Tell whether the integers are far closer to the ambiguous values as thousands than as decimals."""
    magnitudes = np.abs(_convert(integers, written_mark))
    if not magnitudes.any():
        return False
    return bool(np.median(magnitudes) > 30 * np.abs(_convert(ambiguous, written_mark)).min())


def _split_unit(texts: pd.Series) -> tuple[pd.Series, str]:
    """Remove the unit that nearly all `texts` share, and return it. Other units stay, and fail to parse."""
    probe = texts.iloc[:_PROBE_CELL_COUNT]
    for pattern, template in ((_UNIT_SUFFIX, "[{}]?{}$"), (_UNIT_PREFIX, "^{1}[{0}]?")):
        units = [
            match[1] for text in probe.tolist() if len(text) < 40 and (match := re.search(pattern, text))
        ]
        unit = max(sorted(set(units)), key=units.count, default="")
        if unit and units.count(unit) >= MOSTLY * (len(probe) - probe.str.fullmatch("0+").sum()):
            return texts.str.replace(template.format(SPACES, re.escape(unit)), "", regex=True), unit
    return texts, ""


def _strip_symbols(texts: pd.Series) -> pd.Series:
    """Drop currency and percent signs, and spell a negative number with a leading hyphen."""
    texts = texts.str.replace("−", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    texts = texts.str.replace("^(.*[0-9])-$", r"-\1", regex=True)
    texts = texts.str.replace(f"^([-+]?){CURRENCY}[{SPACES}]?", r"\1", regex=True)
    return texts.str.replace(f"[{SPACES}]?(?:{CURRENCY}|%)$", "", regex=True)


def _convert(bare: pd.Series, mark: str) -> np.ndarray:
    return _floats(bare.str.replace(f"[{OTHER_MARK[mark]}{SPACES}'’]", "", regex=True).str.replace(",", "."))


def _fits(bare: pd.Series, mark: str) -> np.ndarray:
    """Tell which texts are numbers if `mark` is the decimal mark."""
    group = f"[{OTHER_MARK[mark]}{SPACES}'’]"
    western, indian = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+", "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    whole = f"[0-9]+|{western}" + (f"|{indian}" if mark == "." else "")
    pattern = f"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    exponent = f"[-+]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)[eE][-+]?[0-9]+"
    return bare.str.fullmatch(f"(?:{pattern}|{exponent})").to_numpy(bool)


def _floats(plain: pd.Series) -> np.ndarray:
    return pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
