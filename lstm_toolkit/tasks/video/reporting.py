"""What the report shows of a frame predictor, as plain data."""

from typing import Any

from lstm_toolkit.tasks.video.predictor import FramePredictor


def report_data(predictor: FramePredictor) -> dict[str, Any]:
    facts = {"Channels": predictor.units_.channels, "Frames read": predictor.chosen_["context"]}
    if not hasattr(predictor, "metrics_"):
        return {"facts": facts, "notes": []}
    details, shown = predictor.metrics_["details"], getattr(predictor, "shown_", [])
    split = {"training": details["training_frames"], "test": details["test_frames"]}
    return {
        "facts": {"Training frames": split["training"], "Test frames": split["test"]} | facts,
        "split": split,
        "notes": [details["summary"]],
        "frames": {"by_step": details["by_step"], "examples": shown},
    }


def mistakes(_: FramePredictor) -> None:
    """The worst prediction is in the report itself."""
