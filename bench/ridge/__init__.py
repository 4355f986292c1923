"""Kernel ridge beside its targets and its peers."""
