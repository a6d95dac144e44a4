"""What all classifiers share: labels, calibration, abstaining and metrics."""
