"""StatsForecast's AutoETS and AutoTheta. They need pandas 2, so they run in an environment of their own.

As a script, this file reads a JSON request from standard input, and writes the forecasts as JSON.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(__file__).resolve().parents[1] / ".venv-statsforecast"
REQUIREMENT = "statsforecast==2.1.1"


def run_peers(histories: list[np.ndarray], season: int, horizon: int) -> tuple[dict[str, np.ndarray], float]:
    """Return each model's forecasts `(histories, horizon)`, and the seconds that both took on all cores."""
    python = ENVIRONMENT / "bin" / "python"
    if not (marker := ENVIRONMENT / REQUIREMENT).exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", REQUIREMENT], check=True)
        marker.touch()
    request = {"histories": [history.tolist() for history in histories], "season": season, "horizon": horizon}
    output = subprocess.run(
        [python, "-P", __file__], input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True
    )
    forecasts, seconds = json.loads(output.stdout)
    return {name: np.array(values) for name, values in forecasts.items()}, seconds


def answer_request() -> None:
    import pandas as pd
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS, AutoTheta, Naive

    warnings.simplefilter("ignore")
    request = json.load(sys.stdin)
    frame = pd.concat(
        pd.DataFrame({"unique_id": index, "ds": np.arange(len(values)), "y": values})
        for index, values in enumerate(request["histories"])
    )
    models = [model(season_length=request["season"]) for model in (AutoETS, AutoTheta)]
    job_count = int(os.environ.get("OMP_NUM_THREADS") or os.process_cpu_count() or 1)
    start = time.perf_counter()
    result = StatsForecast(models, 1, job_count, fallback_model=Naive()).forecast(request["horizon"], frame)
    seconds = time.perf_counter() - start
    shape = (-1, request["horizon"])
    json.dump(
        [{str(model): result[str(model)].to_numpy().reshape(shape).tolist() for model in models}, seconds],
        sys.stdout,
    )


if __name__ == "__main__":
    answer_request()
