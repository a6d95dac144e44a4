"""Anomaly scores on the real series of the Numenta Anomaly Benchmark, compared with a rolling z-score."""

import time

import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.common import data_file, table

Z_SCORE_ROWS, Z_SCORE_SPAN = 6400, 50


def score_series(path: str, probation_rows: int) -> dict[str, float]:
    from lstm_toolkit import Forecaster

    frame = pd.read_csv(data_file(f"nab/{path}"))
    values, is_labeled = frame["value"], frame["anomaly"][probation_rows:] > 0
    if not is_labeled.any():
        return {}
    window = values.shift().rolling(Z_SCORE_ROWS, min_periods=2)
    z_score = ((values - window.mean()).abs() / (window.std() + 1e-9)).fillna(0).ewm(span=Z_SCORE_SPAN).mean()
    # Some series repeat or skip times, so both methods take the rows as steps.
    steps = pd.DataFrame({"step": range(len(values)), "value": values})
    steps_per_day = round(pd.Timedelta(days=1) / pd.to_datetime(frame["timestamp"]).diff().median())
    model = Forecaster(1, "value", "step", season=steps_per_day, epochs=0, verbose=0)
    result = model.fit(steps[:probation_rows]).detect_anomalies(steps)
    is_flagged = result["is_anomaly"][probation_rows:]
    return {
        "Average precision, detect_anomalies": average_precision_score(
            is_labeled, result["score"].fillna(0)[probation_rows:]
        ),
        "Average precision, smoothed rolling z-score": average_precision_score(
            is_labeled, z_score[probation_rows:]
        ),
        "Labeled windows with a flag": is_flagged[is_labeled].groupby((~is_labeled).cumsum()).any().mean(),
        "Flagged fraction of the other rows": is_flagged[~is_labeled].mean(),
    }


def main() -> None:
    index, start = pd.read_csv(data_file("nab/index.csv")), time.perf_counter()
    scores = pd.DataFrame(map(score_series, index["path"], index["probation_rows"], strict=True)).dropna()
    # The form of the score was chosen on the series with an even index.
    rows = [(name, column.mean(), column[1::2].mean()) for name, column in scores.items()]
    title = f"Mean over {len(scores)} series, in {time.perf_counter() - start:.0f} s"
    table(title, ["Figure", "All series", "Held-out half"], rows)


if __name__ == "__main__":
    main()
