"""One explained prediction, as the template lays it out."""

from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.report import charts
from lstm_toolkit.report.images import heat_map

_UNITS_SHOWN, _FEATURES_NAMED, _STRONGEST = 24, 16, 5
_LONGEST_QUOTE, _MOST_STRETCHES, _MOST_ALIGNED = 20_000, 60, 80


def case_view(case: dict[str, Any]) -> dict[str, Any]:
    """A case has a `name` and `facts`, and then one of: an `explanation`; `forecasts` and their `history`;
    `marked` tokens, each with a note or None and a strength up to 1; or an `alignment` table.

    With an explanation it may have the raw `input`, and `gates`: by layer and gate, `(steps, units)`.
    """
    view = {"name": case["name"], "facts": case["facts"]}
    if "forecasts" in case:
        return view | {"chart": charts.forecast(case["forecasts"], case["history"])}
    if "explanation" not in case:
        return case | {"alignment": _alignment_view(case.get("alignment"))}
    explanation, given = case["explanation"], case.get("input")
    shares = explanation.attributions
    view |= {
        "explanation": explanation,
        "quote": given[:_LONGEST_QUOTE] if isinstance(given, str) else None,
        "gates": {layer: _gate_maps(gates) for layer, gates in case.get("gates", {}).items()},
    }
    if not shares.size:
        return view
    # Neighbouring steps often pull against each other, so a long sequence shows the sums of short stretches.
    drawn = shares if shares.ndim == 1 else _stretches(shares)
    reach = float(np.nanmax(np.abs(drawn.to_numpy()))) or 1.0
    if isinstance(shares, pd.Series):
        return view | {"tokens": [(token, share, share / reach) for token, share in shares.items()]}
    totals = shares.sum().to_numpy()
    strongest = np.argsort(-np.abs(totals), kind="stable")[:_STRONGEST]
    view["features"] = {
        "map": heat_map(drawn.to_numpy().T, "RdBu_r", -reach, reach),
        "names": list(shares.columns) if shares.shape[1] <= _FEATURES_NAMED else None,
        "span": [str(step).removesuffix(" 00:00:00") for step in shares.index[[0, -1]]],
        "totals": [[str(shares.columns[number]), totals[number]] for number in strongest],
    }
    if getattr(given, "shape", None) == shares.shape:
        number = strongest[0]
        view["line"] = charts.attributed_line(case["input"][:, number], drawn.iloc[:, number].to_numpy())
    return view


def _alignment_view(weights: pd.DataFrame | None) -> dict[str, Any] | None:
    if weights is None:
        return None
    shown = weights.iloc[:_MOST_ALIGNED, :_MOST_ALIGNED]
    return {"sources": list(shown.columns), "rows": list(zip(shown.index, shown.to_numpy(), strict=True))}


def _stretches(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.groupby(np.arange(len(shares)) * _MOST_STRETCHES // len(shares)).sum(min_count=1)


def _gate_maps(gates: dict[str, np.ndarray]) -> dict[str, str]:
    """The same units in each map: those whose gates vary most along the input."""
    liveliest = np.argsort(-sum(values.std(axis=0) for values in gates.values()))[:_UNITS_SHOWN]
    return {name: heat_map(values[:, liveliest].T, "viridis", 0, 1) for name, values in gates.items()}
