import numpy as np
import pytest
from PIL import Image

from lstm_toolkit import InputError
from lstm_toolkit.data.frames import Place, read_frames, write_frames


def save(folder, names, frames):
    folder.mkdir(exist_ok=True)
    for name, frame in zip(names, frames, strict=True):
        Image.fromarray(frame).save(folder / name)


def test_images_are_read_in_natural_order(tmp_path, rng):
    grey, colour = (rng.integers(0, 255, (3, 5, 6, *last), np.uint8) for last in ((), (3,)))
    save(tmp_path / "a", ["f2.png", "F10.PNG", "f11.bmp"], grey)
    for stray in ("a/Thumbs.db", "a/._f2.png", "notes.txt"):
        (tmp_path / stray).write_text("no image")
    np.testing.assert_array_equal(dict(read_frames(tmp_path))[Place("a", is_folder=True)], grey[..., None])
    save(tmp_path / "b", ["1.png", "2.png", "3.png"], colour)
    found = list(dict(read_frames(tmp_path, last=2)).values())
    np.testing.assert_array_equal(found, [grey[1:, ..., None].repeat(3, -1), colour[1:]])


def test_sixteen_bits_keep_their_values(tmp_path, rng):
    frames = rng.integers(0, 60_000, (2, 5, 6), np.uint16)
    save(tmp_path, ["1.png", "2.png"], frames)
    np.testing.assert_array_equal(*dict(read_frames(tmp_path)).values(), frames[..., None])


@pytest.mark.parametrize("place", [Place("a", is_folder=True), Place("a.npy"), Place("a.npz", "rain")])
def test_what_is_written_reads_back(place, tmp_path, rng):
    frames = rng.normal(size=(2, 5, 6, 1)).astype(np.float32)
    write_frames(tmp_path, place, frames)
    np.testing.assert_array_equal(dict(read_frames(tmp_path))[place], frames)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("2.png", lambda path: Image.new("L", (6, 6)).save(path), "another size"),
        ("2.png", lambda path: path.write_bytes(b"\x89PNG cut"), "cannot be read as an image"),
        ("0.png", lambda path: Image.new("1", (4000, 4000)).save(path), "Scale them down"),
        ("2.png", lambda path: Image.new("I;16", (5, 5)).save(path), "Some images have 8 bits"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "arrays of numbers"),
        ("a.npz", lambda path: path.write_bytes(b"PK\x03\x04 cut"), "arrays of numbers"),
    ],
)
def test_faults_are_named(name, write, message, tmp_path):
    Image.new("L", (5, 5)).save(tmp_path / "1.png")
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        dict(read_frames(tmp_path))
