"""Numerical solvers: the SVM dual, tiled Cholesky, linear SVMs and recursive least squares."""
