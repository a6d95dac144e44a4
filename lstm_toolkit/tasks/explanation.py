"""What `explain` returns, for every task."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

logger = logging.getLogger(__name__)

_NOTABLE_GAP = 0.05  # of the attributions' total size


@dataclass(eq=False)
class Explanation:
    """One prediction, shared out among the parts of its input.

    Attributes:
        subject: What is explained, such as `{"row": 0, "label": "spam", "probability": 0.98}`.
        score: A label's log odds, or the predicted number in the user's units.
        reference: The score of a blank input.
        attributions: A series by token, or a frame of steps by features. They add up to `score - reference`.
    """

    subject: dict[str, Any]
    score: float
    reference: float
    attributions: pd.Series | pd.DataFrame

    def __post_init__(self) -> None:
        size = np.nansum(np.abs(self.attributions.to_numpy()))
        if abs(self.gap) > _NOTABLE_GAP * size + 1e-5 * (1 + abs(self.score)):
            logger.warning("An explanation is off by %.2g, because the model's score jumps.", self.gap)

    @property
    def gap(self) -> float:
        """What the attributions leave unexplained. It is large only where the score jumps along the path."""
        return float(self.score - self.reference - np.nansum(self.attributions.to_numpy()))

    def table(self, top: int | None = None) -> pd.DataFrame:
        """A row for each attribution in the input's order, or for the `top` largest by size."""
        if isinstance(self.attributions, pd.Series):
            parts = self.attributions.reset_index(name="attribution").reset_index(names="position")
        else:
            stacked = self.attributions.rename_axis(columns="feature").stack().dropna()
            parts = stacked.reset_index(name="attribution", allow_duplicates=True)
        if top is not None:
            parts = parts.iloc[np.argsort(-parts.iloc[:, -1].abs().to_numpy(), kind="stable")[:top]]
        parts = parts.reset_index(drop=True)
        front, back = self.subject, {"score": self.score, "reference": self.reference}
        return pd.concat([pd.DataFrame(front, parts.index), parts, pd.DataFrame(back, parts.index)], axis=1)
