"""Model selection from held-out scores: folds, thresholds, calibration and stacking."""
