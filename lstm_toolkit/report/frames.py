"""The report's section on predicted frames: the truth above the prediction."""

import io
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from lstm_toolkit.report import charts
from lstm_toolkit.report.images import data_address

_LONGEST_SIDE = 192  # pixels


def _picture(frame: np.ndarray, low: float, high: float) -> str:
    """Three channels are colours. Of any other number, the first is shown."""
    values = (frame if frame.shape[-1] == 3 else frame[..., 0]).astype(np.float32)
    image = Image.fromarray(
        np.clip((values - low) / (high - low or 1) * 255, 0, 255).round().astype(np.uint8)
    )
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    stream = io.BytesIO()
    image.save(stream, "png")
    return data_address(stream.getvalue(), "png")


def _example(rank: str, error: float, **frames: np.ndarray) -> dict[str, Any]:
    real = np.concatenate([frames["context"], frames["truth"]])[
        ..., : 3 if frames["truth"].shape[-1] == 3 else 1
    ]
    limits = (0.0, 255.0) if real.dtype == np.uint8 else (float(real.min()), float(real.max()))
    pictures = {name: [_picture(frame, *limits) for frame in clip] for name, clip in frames.items()}
    return pictures | {"rank": rank, "error": error}


def frames(by_step: dict[str, list[float]], examples: list[dict[str, Any]]) -> dict[str, Any]:
    """Each example has a `rank` and an `error`, and the clips `context`, `truth` and `predicted`."""
    table = pd.DataFrame(by_step).assign(steps_ahead=lambda table: table.index + 1)
    return {
        "by_step": charts.error_by_step(table, "mse"),
        "examples": [_example(**each) for each in examples],
    }
