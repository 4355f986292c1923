import math
import os
import time

import pytest

from bench import processes


def test_a_call_runs_in_another_process_with_the_given_environment():
    assert processes.in_fresh_process(os.getpid) != os.getpid()
    assert processes.in_fresh_process(os.getenv, "MARK", environment={**os.environ, "MARK": "x"}) == "x"


def test_an_error_or_a_timeout_is_a_failure_that_names_its_cause():
    with pytest.raises(processes.Failed, match="ValueError"):
        processes.in_fresh_process(math.sqrt, -1)
    with pytest.raises(processes.Failed, match=r"stopped after 0\.1 s"):
        processes.in_fresh_process(time.sleep, 60, timeout=0.1)


def test_the_peak_counts_a_process_own_memory_but_not_what_it_touches_first():
    def peak_after(statement):
        code = f"from bench import processes; {statement}"
        return processes.in_fresh_process(eval, f"exec({code!r}, s := {{}}) or s['processes'].peak_bytes()")

    assert peak_after("processes.touch(2**27)") < 2**27 < peak_after("b'x' * 2**27")


def test_variables_that_hold_a_contender_back_are_dropped():
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_CORETYPE": "Haswell", "PATH": "/bin"}
    assert processes.unrestrained(environment) == {"PATH": "/bin"}
