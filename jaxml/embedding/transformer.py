"""The forward pass of BERT and its close relatives, on rows that each hold several texts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.runtime.backend import jit

_BERT = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "merge": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "second_norm": "output.LayerNorm",
}
_MPNET = _BERT | {name: f"attention.attn.{name[0]}" for name in ("query", "key", "value")}
_MPNET |= {"merge": "attention.attn.o", "first_norm": "attention.LayerNorm"}
# Where each architecture keeps a layer's weights, and the number of its first position.
ARCHITECTURES = {"bert": (_BERT, 0), "roberta": (_BERT, 2), "xlm-roberta": (_BERT, 2), "mpnet": (_MPNET, 2)}


class Transformer:
    """Raises KeyError for a setting or a weight that is missing."""

    def __init__(self, config: Mapping[str, Any], stored: Mapping[str, np.ndarray]) -> None:
        names, first_position = ARCHITECTURES[config["model_type"]]
        prefix = next((key.partition("embeddings.")[0] for key in stored if "word_embeddings" in key), "")
        weights = {key.removeprefix(prefix): np.asarray(value, np.float32) for key, value in stored.items()}

        def pair(name: str) -> tuple[jax.Array, jax.Array]:
            return jnp.asarray(weights[f"{name}.weight"].T), jnp.asarray(weights[f"{name}.bias"])

        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = weights["embeddings.position_embeddings.weight"][first_position:]
        if "embeddings.token_type_embeddings.weight" in weights:
            self._positions = self._positions + weights["embeddings.token_type_embeddings.weight"][0]
        self._by_distance = weights.get("encoder.relative_attention_bias.weight")
        self._norm = pair("embeddings.LayerNorm")
        self._layers = [
            {part: pair(f"encoder.layer.{i}.{name}") for part, name in names.items()}
            for i in range(config["num_hidden_layers"])
        ]
        self._epsilon, heads = np.float32(config["layer_norm_eps"]), int(config["num_attention_heads"])
        self._head_scales = np.full((heads, 1, 1), (self._words.shape[1] // heads) ** -0.5, np.float32)
        self.longest, self.width = self._positions.shape

    def __call__(
        self, tokens: np.ndarray, positions: np.ndarray, texts: np.ndarray, device: Any
    ) -> np.ndarray:
        """Each token's vector. All three are (rows, length), and a token attends only to its own text."""
        bias = np.where(texts[:, None, :, None] == texts[:, None, None, :], np.float32(0), np.float32(-1e9))
        if self._by_distance is not None:
            bias = bias + self._by_distance[_buckets(tokens.shape[1])].transpose(2, 0, 1)
        x = jit(_normed, device)(self._words[tokens] + self._positions[positions], self._norm, self._epsilon)
        step, placed = jit(_layer, device, library=True), jnp.asarray(bias)
        for layer in self._layers:  # one small program, compiled once for all of them
            x = step(x, layer, placed, self._epsilon, self._head_scales)
        return np.asarray(x)


def _buckets(length: int) -> np.ndarray:
    """MPNet's classes of distance: 16 on each side, exact below 8 and then logarithmic up to 128."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    far = 8 + (2 * np.log2(np.maximum(np.abs(ahead), 8) / 8)).astype(int)
    return 16 * (ahead > 0) + np.where(np.abs(ahead) < 8, np.abs(ahead), np.minimum(far, 15))


def _normed(x: Any, weights: Any, epsilon: float) -> jax.Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.square(x).mean(axis=-1, keepdims=True) + epsilon) * weights[0] + weights[1]


@jax.named_scope("embedding")
def _layer(x: jax.Array, layer: Any, bias: jax.Array, epsilon: float, scales: jax.Array) -> jax.Array:
    def dense(name: str, values: jax.Array) -> jax.Array:
        return jnp.matmul(values, layer[name][0], precision="highest") + layer[name][1]

    (rows, length, width), x = x.shape, x.reshape(-1, x.shape[2])
    q, k, v = (dense(name, x).reshape(rows, length, len(scales), -1) for name in ("query", "key", "value"))
    scores = jnp.einsum("rqhd,rkhd->rhqk", q, k, precision="highest") * scales
    mixed = jnp.einsum("rhqk,rkhd->rqhd", jax.nn.softmax(scores + bias), v, precision="highest")
    x = _normed(x + dense("merge", mixed.reshape(x.shape)), layer["first_norm"], epsilon)
    wide = dense("widen", x)
    x = x + dense("narrow", wide * (1 + jax.lax.erf(wide * 0.5**0.5)) / 2)
    return _normed(x, layer["second_norm"], epsilon).reshape(rows, length, width)
