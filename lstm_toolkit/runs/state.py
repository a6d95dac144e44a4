"""What an estimator has learnt besides its weights, as JSON with its arrays in an NPZ file. No pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np

FILES = ["state.json", "state.npz"]


def plain(value: Any) -> Any:
    """Return `value` in JSON's own types. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_state(folder: Path, state: dict[str, Any]) -> None:
    """`state` nests dicts with text keys, lists, scalars and NumPy arrays. Tuples come back as lists."""
    text, arrays = _encoded(state)
    (folder / FILES[0]).write_bytes(text)
    np.savez(folder / FILES[1], **arrays)


def read_state(folder: Path) -> dict[str, Any]:
    with np.load(folder / FILES[1], allow_pickle=False) as arrays:
        return _decoded((folder / FILES[0]).read_bytes(), arrays)


def write_archive(path: Path, state: dict[str, Any]) -> None:
    """`write_state` into a single file."""
    text, arrays = _encoded(state)
    with path.open("wb") as stream:
        np.savez(stream, json=np.frombuffer(text, np.uint8), **arrays)


def read_archive(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        if arrays.zip.testzip() is not None:
            raise ValueError(f"{path} fails its checksum.")
        return _decoded(arrays["json"].tobytes(), arrays)


def _encoded(state: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A run cannot store a {type(value).__name__}.")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        name = str(len(arrays))
        arrays[name] = value
        return {"$array": name}

    return json.dumps(state, default=encode).encode("ascii"), arrays


def _decoded(text: bytes, arrays: Any) -> dict[str, Any]:
    def decode(value: dict) -> Any:
        if value.keys() == {"$array"}:
            return arrays[value["$array"]]
        return np.array(value["$objects"], object) if value.keys() == {"$objects"} else value

    return json.loads(text, object_hook=decode)
