"""Replacing each class of each label by a few weighted rows whose convex hulls nearly hold the rest."""
