"""Trains PECOS or napkinXC on Linux, in an interpreter whose NumPy suits them: peer.py FOLDER NAME."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

folder, name = sys.argv[1:]
X, Y, X_test = (sparse.csr_matrix(sparse.load_npz(f"{folder}/{part}.npz")) for part in ("X", "Y", "X_test"))
if name == "PECOS":
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    start = time.perf_counter()
    tree = Indexer.gen(LabelEmbeddingFactory.create(Y, X, method="pifa"), indexer_type="hierarchicalkmeans")
    model, trained = XLinearModel.train(X, Y, C=tree), time.perf_counter()
    best = model.predict(X_test, only_topk=5, beam_size=10).indices.reshape(-1, 5)
else:
    from napkinxc.models import PLT

    model, start = PLT(f"{folder}/model"), time.perf_counter()
    model.fit(X, Y)
    trained = time.perf_counter()
    best = np.array(model.predict(X_test, top_k=5))
times = {"train": trained - start, "predict": time.perf_counter() - trained}
peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
np.save(f"{folder}/best.npy", best)
print(json.dumps(times | {"gib": peak / 2**20}))
