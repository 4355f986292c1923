"""The data that models take: typed tables, sparse labels, and the checks that make them from user input."""
