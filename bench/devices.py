"""Several processes and large cards."""

from bench import capacity, scaling

PARTS = {"processes": scaling.processes, "capacity": capacity.capacity}
