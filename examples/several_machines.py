"""Trains one model on several machines. Run it once on each, with that machine's number:

    python examples/several_machines.py node0:8476 2 0      # on node0
    python examples/several_machines.py node0:8476 2 1      # on node1

Process 0 listens on the address that is given. The connections have no authentication or encryption,
so use a network that you trust. The rows are synthetic: read your own in `rows`.
"""

import argparse

import jax
import numpy as np

import jaxml
from jaxml import metrics, svm


def rows() -> tuple[np.ndarray, np.ndarray]:
    """Every process needs all of the rows, in the same order."""
    random = np.random.default_rng(0)
    X = random.standard_normal((1500, 12))
    return X, np.sin(X @ random.standard_normal((12, 7)) / 3) > 0.3


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains one model on several machines.")
    parser.add_argument("coordinator", help="HOST:PORT of process 0")
    parser.add_argument("processes", type=int, help="how many there are")
    parser.add_argument("index", type=int, help="which one this is, from 0")
    parser.add_argument("--output", default="model.jaxml")
    options = parser.parse_args()
    # This comes before any other use of JAX.
    jax.distributed.initialize(
        coordinator_address=options.coordinator,
        coordinator_bind_address=options.coordinator,  # or it would listen on every interface
        num_processes=options.processes,
        process_id=options.index,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=40,  # how long a process outlives a dead one
    )
    X, Y = rows()
    model = svm.train(X[:1000], Y[:1000], devices=jax.devices())
    predicted = svm.predict(model, X[1000:], devices=jax.devices())
    # Every process now has the whole model and every prediction, so one of them does the writing.
    if jax.process_index() == 0:
        jaxml.save(model, options.output)
        score = metrics.evaluate(Y[1000:], predicted)["micro_f1"]
        print(f"Trained on {model.report.device}: micro-F1 {score:.3f}. Wrote {options.output}")


if __name__ == "__main__":
    main()
