"""Validation folds, selection, the refit and the one look at the test set."""
