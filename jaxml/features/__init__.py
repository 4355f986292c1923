"""Fitted steps that turn a table into the feature matrices that scorers take."""
