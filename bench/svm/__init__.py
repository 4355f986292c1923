"""The exact SVM beside LIBSVM, LIBSVM on one precomputed matrix, and scikit-learn-intelex."""
