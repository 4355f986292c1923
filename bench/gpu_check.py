"""Everything that needs a real card, in one command: tests, agreement with the CPU, and timings.

    python -m bench.gpu_check [--output gpu-check.json]
    python -m bench.gpu_check --rehearse        # no card: the GPU layout on the CPU, at a small size

It needs no network, and only JAX, SciPy, scikit-learn and pytest. Without the benchmark data it
generates some. Each stage is a process with a time limit, and the JSON file is rewritten after each.
Exits with 1 unless the tests pass, the results agree and jaxml's own timings finish.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench.gpu_learners import LEARNERS

ROOT = Path(__file__).resolve().parents[1]
# Each stage's limit in seconds. Together they stay under 8 minutes.
OURS = {"tests": 120} | {name: learner.seconds for name, learner in LEARNERS.items()}
PEERS = {"libsvm": 45, "cuml": 20, "thundersvm": 20}
LIMITS = OURS | PEERS
FIRST_LIMIT = 30  # for finding the card and the data
# A rehearsal shares its cores with other tests, and its times mean nothing.
REHEARSAL_LIMIT = 900


def run_stage(name: str, rehearse: bool) -> dict[str, Any]:
    """A stage prints its findings so far as lines of JSON, so those that it reached survive its limit."""
    if name in ("cuml", "thundersvm") and (rehearse or not importlib.util.find_spec(name)):
        return {"status": "needs a card" if rehearse else "not installed"}
    command = [sys.executable, "-m", "bench.gpu_stages", name, *(["--rehearse"] if rehearse else [])]
    environment = os.environ | ({"JAX_PLATFORMS": "cpu"} if rehearse else {})
    limit, start = REHEARSAL_LIMIT if rehearse else LIMITS.get(name, FIRST_LIMIT), time.perf_counter()
    try:
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=limit)
        output, result = done.stdout, {"status": "failed" if done.returncode else "passed"}
        if done.returncode:
            result["log"] = (done.stdout + done.stderr).decode(errors="replace")[-4000:].strip()
    except subprocess.TimeoutExpired as late:
        output, result = late.stdout or b"", {"status": f"stopped after {limit} s"}
    for line in output.splitlines():
        if line.startswith(b'{"'):
            result |= json.loads(line)
    return result | {"stage_seconds": round(time.perf_counter() - start, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--rehearse", action="store_true", help="run the GPU layout on the CPU, and small")
    parser.add_argument("--stages", nargs="+", choices=LIMITS, default=list(LIMITS))
    options = parser.parse_args()
    machine = run_stage("machine", options.rehearse)
    if machine["status"] != "passed":
        raise SystemExit(
            f"{machine.get('log', machine['status'])}\nTo try this check without a card, add --rehearse."
        )
    report = {"rehearsal": options.rehearse, "machine": machine}
    for name in options.stages:
        report[name] = run_stage(name, options.rehearse)
        options.output.write_text(json.dumps(report, indent=2) + "\n")
        print(f"{name}: {json.dumps(report[name], indent=2)}", flush=True)
    print(f"Wrote {options.output}")
    if failed := [name for name in options.stages if name in OURS and report[name]["status"] != "passed"]:
        raise SystemExit(f"These stages did not pass: {', '.join(failed)}")


if __name__ == "__main__":
    main()
