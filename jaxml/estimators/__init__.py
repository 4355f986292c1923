"""Classes that follow the conventions of other libraries, over the functions of `svm` and `elm`."""
