"""Where and how work runs: devices, threads, processes, memory and compilation."""
