"""AEMLSVM and AEMLSVM-DEC: their paper's experiment, and what the reduction gains and loses."""
