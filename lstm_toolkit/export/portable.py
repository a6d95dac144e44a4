"""ONNX and LiteRT exports: a folder of models, with the scripts that run them without TensorFlow."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from lstm_toolkit.errors import InputError
from lstm_toolkit.export.program import Derive, Portable, Program
from lstm_toolkit.export.saved_model import check_agreement
from lstm_toolkit.runs.folder import write_json
from lstm_toolkit.runs.outputs import write_output_directory

_SCRIPTS = Path(__file__).parent / "standalone"
_MANIFEST = "export.json"
_QUANTIZED_TOLERANCE = 0.1  # of the mean difference, as a share of the answers' size


@dataclass(frozen=True)
class Format:
    name: str  # also that of its extra
    suffix: str
    runtime: str  # the package that runs it
    modules: tuple[str, ...]  # that an export needs
    real: str  # its widest floating-point type

    def require_installed(self) -> None:
        if missing := [module for module in (*self.modules, "regex") if find_spec(module) is None]:
            raise InputError(
                f"format={self.name} needs {', '.join(missing)}. Run: pip install 'lstm-toolkit[{self.name}]'"
            )


FORMATS = {
    "onnx": Format("onnx", ".onnx", "onnxruntime", ("onnx", "onnxruntime", "tf2onnx"), "float64"),
    "litert": Format("litert", ".tflite", "ai-edge-litert", ("ai_edge_litert",), "float32"),
}


def ask(folder: Path, request: dict[str, Any], model: str = "model") -> dict[str, np.ndarray]:
    """The export's answers, by its own script in a process of its own: just as a user would get them."""
    sent = json.dumps(request, default=lambda array: array.tolist())
    command = [sys.executable, "-B", str(folder / "example.py"), model]
    done = subprocess.run(command, input=sent, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise RuntimeError(f"The export does not run, so it was not written:\n{done.stderr[-2000:]}")
    return {name: np.array(values) for name, values in json.loads(done.stdout).items()}


def write_portable(
    portable: Portable,
    path: Path,
    form: Format,
    quantize: bool = False,
    data: Any = None,
    derive: Sequence[Derive] = (),
) -> dict[str, Any] | None:
    """Write and check the folder. With `quantize`, return what that costs, on `data` if there is any."""
    if path.suffix.lower() == form.suffix and not path.is_dir():
        folder = path.with_suffix("")
        raise InputError(
            f"An export is a folder, as the model needs files beside it. Give {folder}, "
            f"and the model will be {folder / 'model'}{form.suffix}."
        )
    convert = import_module(f"lstm_toolkit.export.{form.name}_format").convert
    with write_output_directory(path, form.name) as draft:
        manifest = _write_scripts(portable, form, draft)
        for name, program in portable.programs.items():
            (draft / f"{name}{form.suffix}").write_bytes(convert(program))
            check_agreement(ask(draft, program.sample, name), program.expected, program.tolerance, derive)
        if not quantize:
            return None
        # The check above has shown that the conversion is right, so what changes now is rounding.
        before = _size_and_metrics(portable, form, draft, data)
        differences = []
        for name, program in portable.programs.items():
            (draft / f"{name}{form.suffix}").write_bytes(convert(program, quantize=True))
            differences.append(_check_rounding(ask(draft, program.sample, name), program))
        after = _size_and_metrics(portable, form, draft, data)
        cost: dict[str, Any] = {"float32": before, "int8": after, "largest_sample_difference": differences[0]}
        cost["summary"] = (
            f"On the check's sample, 8-bit weights move an answer by at most {differences[0]:.2g}."
        )
        if len(after) == 1:
            cost["summary"] += " To measure the accuracy, give labelled data: --data FILE, or data=."
        write_json(draft / _MANIFEST, manifest | {"quantization": cost})
    return cost


def _write_scripts(portable: Portable, form: Format, folder: Path) -> dict[str, Any]:
    shutil.copyfile(_SCRIPTS / "example.py", folder / "example.py")
    shutil.copyfile(_SCRIPTS / f"{form.name}_runtime.py", folder / "runtime.py")
    if portable.frontend:
        shutil.copyfile(portable.frontend, folder / "frontend.py")
    settings = dict(portable.settings)
    manifest = {
        "format": form.name,
        "packages": ["numpy", form.runtime, *settings.pop("packages", ())],
        "models": {name: _description(program) for name, program in portable.programs.items()},
        "frontend": portable.frontend is not None,
        "settings": settings,
    }
    write_json(folder / _MANIFEST, manifest)
    return manifest


def _description(program: Program) -> dict[str, Any]:
    inputs = {spec.name: {"type": spec.dtype.name, "shape": spec.shape.as_list()} for spec in program.specs()}
    return {"inputs": inputs, "outputs": list(program.expected)}


def _size_and_metrics(portable: Portable, form: Format, folder: Path, data: Any) -> dict[str, Any]:
    metrics = portable.measure(partial(ask, folder), data) or {}
    numbers = {name: float(value) for name, value in metrics.items() if isinstance(value, float)}
    return {"bytes": (folder / f"model{form.suffix}").stat().st_size} | numbers


def _check_rounding(actual: dict[str, np.ndarray], program: Program) -> float:
    """Return the largest difference from the estimator's answers."""
    largest = 0.0
    for name, values in program.expected.items():
        known = np.isfinite(values)
        differences = np.abs(actual[name] - values)[known]
        shares = differences / max(1.0, np.abs(values[known]).max(initial=0))
        if not shares.sum() <= _QUANTIZED_TOLERANCE * shares.size:
            raise InputError(
                f"Quantising changes {name!r} by {shares.mean():.0%} on average, so the export was not "
                "written. Leave quantize out."
            )
        largest = max(largest, float(differences.max(initial=0)))
    return largest
