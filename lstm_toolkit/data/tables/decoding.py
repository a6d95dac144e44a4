"""From a path to text: decompression, the encoding, and the limits on size."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO, Any

import chardet

from lstm_toolkit.errors import InputError, suggestion

logger = logging.getLogger(__name__)

MAX_DECOMPRESSED_BYTES = 2 * 2**30
MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 2**18
DETECTION_BYTES = 32 * 2**20
# Without Big5, Thai and the DOS and ISO code pages, which chardet takes for short Windows-1252 files.
ENCODINGS = [
    *["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"],
    *[f"cp{number}" for number in range(1250, 1258)],
    *["gb18030", "cp932", "cp949", "euc-jp", "koi8-r"],
]
ENCODING_FIX = "Name its encoding with encoding=, as in encoding=cp1252, or save it as UTF-8."
ZIP_SIGNATURE = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {  # by the regular expression of the file signature
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
_DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip")


def existing_file(path: str | Path) -> Path:
    """Return `path`, or say why it is no file. Unlike pathlib, `os.path` takes any name without raising."""
    path = Path(path if "\0" in str(path) else os.path.expanduser(path))
    if os.path.isfile(path):
        return path
    if os.path.exists(path):
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or device'}. Name a file.")
    neighbors = [neighbor.name for neighbor in path.parent.glob("*")] if os.path.isdir(path.parent) else []
    raise InputError(f"There is no file {path}.{suggestion(path.name, neighbors)}")


def get_content_suffix(path: Path, member: str | None = None) -> str:
    """Return the lower-case suffix of the data in `path`, such as `.csv` for `sales.CSV.gz`."""
    if member is None and path.suffix.lower() == ".zip":
        member = min(
            list_members(path), key=lambda name: name.lower().endswith((".txt", ".md")), default=None
        )
    name = PurePath((member or path.name).lower())
    return (PurePath(name.stem) if name.suffix in COMPRESSION_SUFFIXES else name).suffix


def list_members(path: Path) -> list[str]:
    """Return the files in a zip archive, without hidden ones. Any other file, or a workbook, has none."""
    with suppress(OSError, zipfile.BadZipFile), path.open("rb") as stream:
        names = zipfile.ZipFile(stream).namelist() if stream.read(4) == ZIP_SIGNATURE else []
        if not {"[Content_Types].xml", "mimetype"} & set(names):
            return [name for name in names if not re.search(r"(^|/)(\.[^./]|__MACOSX)|/$", name)]
    return []


def check_decompressed_size(path: Path, size: int) -> None:
    """Reject a compressed file that expands past the limit."""
    if size > MAX_DECOMPRESSED_BYTES:
        raise InputError(
            f"{path} expands to more than {MAX_DECOMPRESSED_BYTES / 2**30:g} GiB, the limit for a compressed "
            "file. If that much data is meant, save it as an uncompressed CSV file."
        )


@contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[IO[bytes]]:
    """Open a file, or `member` of a zip archive, decompressed. Read errors become an `InputError`."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if members := [member] if member else list_members(path):
                stream = stack.enter_context(_open_member(path, zipfile.ZipFile(stream), members))
            for signature, decompress in _DECOMPRESSORS.items():
                if re.match(signature, stream.peek(10)):
                    stream = stack.enter_context(decompress(stream))
                    break
            yield stream
    except (*_DECOMPRESSION_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.strerror:  # gzip and bz2 raise an OSError without one.
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or compress it again.") from error


def _open_member(path: Path, archive: zipfile.ZipFile, members: list[str]) -> IO[bytes]:
    if len(members) > 1:
        raise InputError(
            f"{path} holds {len(members)} files. Extract it, and name one file or the directory."
        )
    check_decompressed_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # encryption, or an unsupported compression method
        raise InputError(f"Cannot read {members[0]} in {path} ({error}). Extract it first.") from error


def check_size_limits(path: Path, stream: IO[bytes], is_text: bool) -> None:
    """Read `stream` to its end in bounded memory, and rewind it."""
    while stream.read(BLOCK_BYTES):
        rest_of_line = stream.readline(MAX_LINE_BYTES) if is_text else b""
        if len(rest_of_line) == MAX_LINE_BYTES and b"\r" not in rest_of_line:
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES // 2**20} MiB, the limit. Split it.")
        if not isinstance(stream, io.BufferedReader):
            check_decompressed_size(path, stream.tell())
    stream.seek(0)


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, training_encoding: str | None = None, member: str | None = None
) -> Iterator[io.TextIOWrapper]:
    """Open a text file without its byte-order mark. Every kind of line end is read as a line feed.

    `encoding` overrides detection. A legacy `training_encoding` applies unless the file is in Unicode.
    """
    with open_bytes(path, member) as stream:
        check_size_limits(path, stream, is_text=True)
        codec = encoding or _detect_encoding(path, stream.read(DETECTION_BYTES), training_encoding)
        codec = codecs.lookup(codec).name.replace("ascii", "utf-8")
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec)
        except UnicodeError as error:
            raise InputError(f"{path} is not valid {codec} throughout ({error}). {ENCODING_FIX}") from error


def _detect_encoding(path: Path, sample: bytes, training_encoding: str | None) -> str:
    detected = chardet.detect(
        sample, max_bytes=DETECTION_BYTES, include_encodings=ENCODINGS, compat_names=False
    )["encoding"]
    if detected is None:
        raise InputError(f"{path} is not text, or not in a common encoding. {ENCODING_FIX}")
    if detected.startswith("utf"):
        return detected
    if training_encoding and not codecs.lookup(training_encoding).name.startswith("utf"):
        detected = training_encoding
    if not sample.isascii() and (match := re.search(rb"[\x80-\xff]", sample)):
        start = max(sample.rfind(delimiter, 0, match.start()) for delimiter in b"\n\r\t,;") + 1
        text = sample[max(start, match.start() - 30) : match.start() + 40].decode(detected, "ignore")
        cell = re.split("[\n\r\t,;]", text)[0]
        logger.warning(
            "Reading %s as %s, which gives %r. If that is wrong, set encoding=.", path, detected, cell
        )
    return detected
