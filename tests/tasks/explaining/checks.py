import numpy as np


def assert_adds_up(explanation, within=0.01):
    """`within` is a share of the change from a blank, or of the largest attributions if that is more."""
    change = explanation.score - explanation.reference
    sizes = np.sort(np.abs(np.nan_to_num(explanation.attributions.to_numpy())), axis=None)
    total = np.nansum(explanation.attributions.to_numpy())
    assert abs(total - change) <= within * max(abs(change), sizes[-3:].sum()) + 1e-4
