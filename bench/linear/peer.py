"""Trains PECOS or napkinXC on Linux, in an interpreter whose NumPy suits them."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

folder, name, predictions = sys.argv[1:]
X, Y, X_test = (sparse.csr_matrix(sparse.load_npz(f"{folder}/{part}.npz")) for part in ("X", "Y", "X_test"))
if name == "PECOS":
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    start = time.perf_counter()
    tree = Indexer.gen(LabelEmbeddingFactory.create(Y, X, method="pifa"), indexer_type="hierarchicalkmeans")
    model, trained = XLinearModel.train(X, Y, C=tree), time.perf_counter()
else:
    from napkinxc.models import PLT

    model, start = PLT(f"{folder}/model"), time.perf_counter()
    model.fit(X, Y)
    trained = time.perf_counter()
peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
if name == "PECOS":  # it predicts several times as fast once it is loaded for nothing else
    model.save(f"{folder}/model")
    model = XLinearModel.load(f"{folder}/model", is_predict_only=True)
seconds = []
for _ in range(int(predictions)):
    asked = time.perf_counter()
    found = (
        model.predict(X_test, only_topk=5, beam_size=10)
        if name == "PECOS"
        else model.predict(X_test, top_k=5)
    )
    seconds.append(time.perf_counter() - asked)
np.save(f"{folder}/best.npy", found.indices.reshape(-1, 5) if name == "PECOS" else found)
print(json.dumps({"train": trained - start, "predict": float(np.median(seconds)), "gib": peak / 2**20}))
