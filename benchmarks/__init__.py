"""Speed and accuracy beside the peers. `python -m benchmarks [SUITE ...]` runs the modules of this folder."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
