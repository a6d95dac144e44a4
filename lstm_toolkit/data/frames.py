"""Frames on disk: folders of images, and NumPy's files. Sizes are checked before anything is decoded."""

import logging
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import progress

logger = logging.getLogger(__name__)

MOST_PIXELS, MOST_FRAMES, MOST_BYTES = 2048 * 2048, 1_000_000, 2 << 30
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
ARRAYS = (".npy", ".npz")


class Place(NamedTuple):
    """Where an array of frames came from."""

    name: str  # of a file, or of a folder of images
    key: str | None = None  # within a .npz file
    is_folder: bool = False

    def __str__(self) -> str:
        return self.name if self.key is None else f"{self.name}[{self.key}]"


def check_pixels(name: object, height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise InputError(
            f"{name} has frames of {width} x {height} pixels, and the limit is {MOST_PIXELS:,} pixels "
            "(2048 x 2048). Scale them down."
        )


def check_amount(name: object, frames: int, size: int) -> None:
    if frames > MOST_FRAMES or size > MOST_BYTES:
        raise InputError(
            f"{name} is over the limit of {MOST_FRAMES:,} frames and {MOST_BYTES >> 30} GiB of pixels. "
            "Use fewer or smaller frames."
        )


def _natural(path: Path) -> tuple:
    """`frame2` comes before `frame10`."""
    parts = re.split(r"([0-9]+)", (path.name if path.is_dir() else path.stem).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def _entries(folder: Path) -> list[Path]:
    return sorted((each for each in folder.iterdir() if not each.name.startswith((".", "__"))), key=_natural)


def _is_one_of(suffixes: tuple[str, ...], path: Path) -> bool:
    return path.suffix.lower() in suffixes and path.is_file()


def _listing(path: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """The images of each clip, and the files of arrays."""
    if not path.is_dir():
        if not _is_one_of(ARRAYS, path):
            raise InputError(
                f"{path} is neither a folder of images nor a .npy or .npz file. "
                "To turn a film into images: ffmpeg -i FILM frames/%05d.png"
            )
        return {}, [path]
    entries = _entries(path)
    folders = {each.name: _entries(each) for each in entries if each.is_dir()}
    clips = {name: [each for each in held if _is_one_of(_IMAGES, each)] for name, held in folders.items()}
    clips = {name: images for name, images in clips.items() if images}
    if images := [each for each in entries if _is_one_of(_IMAGES, each)]:
        if clips:
            raise InputError(
                f"{path} holds images, and folders of images too, such as {next(iter(clips))}. "
                "Give each clip a folder of its own."
            )
        clips = {path.resolve().name: images}
    arrays = [each for each in entries if _is_one_of(ARRAYS, each)]
    if not clips and not arrays:
        raise InputError(f"{path} holds no images ({', '.join(_IMAGES)}), folders of them, or arrays.")
    used = {*arrays, *(image for images in clips.values() for image in images)}
    found = [*entries, *(each for held in folders.values() for each in held)]
    if others := [each for each in found if each not in used and not (each.is_dir() and each.name in clips)]:
        logger.info("Leaving out %d entries that hold no frames, such as %s.", len(others), others[0].name)
    return clips, arrays


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def _is_deep(mode: str) -> bool:
    return mode[0] in "IF"  # 16 or 32 bits of grey


def _image_shapes(clips: dict[str, list[Path]]) -> tuple[dict[str, tuple], set[str]]:
    """Each clip's `(time, height, width)` and all the images' modes, from their headers."""
    shapes, modes, frames, pixels = {}, set(), 0, 0
    for name, images in clips.items():
        for path in images:
            with _opened(path) as image:
                shape = (len(images), image.height, image.width)
                modes.add(image.mode)
                if image.format != "MPO" and getattr(image, "is_animated", False):  # MPO is a JPEG's preview.
                    raise InputError(f"{path} holds several frames. Give each frame a file of its own.")
            if name not in shapes:
                shapes[name], frames, pixels = shape, frames + len(images), pixels + math.prod(shape)
                check_pixels(path, *shape[1:])
                check_amount(path.parent, frames, pixels)
            if shape != shapes[name]:
                raise InputError(f"{path} has another size than {images[0].name}. A clip has one size.")
    return shapes, modes


def _read_images(
    clips: dict[str, list[Path]], colour: bool, room_taken: int
) -> Iterator[tuple[Place, np.ndarray]]:
    shapes, modes = _image_shapes(clips)
    is_deep = any(map(_is_deep, modes))
    if is_deep and not all(map(_is_deep, modes)):
        raise InputError("Some images have 8 bits and some have more. Store them all in the same units.")
    colour = not is_deep and (colour or not modes <= {"1", "L", "LA"})
    mode, channels, kind = (
        ("RGB", 3, "uint8") if colour else ("F", 1, "float32") if is_deep else ("L", 1, "uint8")
    )
    size = sum(map(math.prod, shapes.values())) * channels * np.dtype(kind).itemsize
    check_amount("The folder", 0, room_taken + size)
    with progress("Reading", sum(map(len, clips.values())), "images") as bar:
        for name, images in clips.items():
            clip = np.empty((*shapes[name], channels), kind)
            for frame, path in zip(clip, images, strict=True):
                with _opened(path) as image:
                    frame[:] = np.asarray(image.convert(mode)).reshape(frame.shape)
                bar.update()
            yield Place(name, is_folder=True), clip


@contextmanager
def _reading_arrays(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as NumPy arrays of numbers: {error}") from error


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with _reading_arrays(path), zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _read_arrays(path: Path) -> Iterator[tuple[Place, Any]]:
    with _reading_arrays(path):
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield Place(path.name), loaded
            return
        with loaded:
            yield from ((Place(path.name, key), loaded[key]) for key in loaded)


def read_frames(
    path: Path, last: int | None = None, colour: bool = False
) -> Iterator[tuple[Place, np.ndarray]]:
    """The arrays in a file or folder, one by one. A folder of images gives `(time, height, width, 1 or 3)`.

    Of images, only each clip's `last` are read. They are all in colour if any is, or with `colour`.
    """
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    clips, files = _listing(path)
    size = sum(map(_unpacked_size, files))
    check_amount(path, 0, size)
    yield from _read_images({name: images[-(last or 0) :] for name, images in clips.items()}, colour, size)
    for file in files:
        yield from _read_arrays(file)


def write_frames(folder: Path, place: Place, frames: np.ndarray) -> list[str]:
    """Write `frames` into `folder` in the form that `place` had. Returns the files' names within it."""
    path = folder / place.name
    if place.is_folder:
        path.mkdir()
        suffix = "png" if frames.dtype == np.uint8 else "tif"  # which holds floats
        names = [f"{place.name}/{step:04}.{suffix}" for step in range(1, len(frames) + 1)]
        for name, frame in zip(names, frames, strict=True):
            Image.fromarray(frame[..., 0] if frame.shape[-1] == 1 else frame).save(folder / name)
        return names
    if place.key is None:
        with path.open("wb") as stream:
            np.save(stream, frames)
    else:
        with (
            zipfile.ZipFile(path, "a") as archive,
            archive.open(f"{place.key}.npy", "w", force_zip64=True) as member,
        ):
            np.save(member, frames)
    return [place.name]
