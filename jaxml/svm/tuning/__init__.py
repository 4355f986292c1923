"""The search for gamma, C and the class costs, with thresholds and calibration from the same folds."""
