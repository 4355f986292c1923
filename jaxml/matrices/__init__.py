"""Kernel values: the matrix of the training rows, and the expansion that scores new ones."""
