"""From scores to decisions, for any learner: folds, thresholds, calibration and the rule itself."""
