"""Three formulas written with first-class dims. Each sum over a product runs as one einsum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import shapetools as st

Array = NDArray[Any]


def embed(table: Array, token_ids: Array) -> Array:
    """(vocabulary, feature) and (batch, time) give (batch, time, feature)."""
    batch, time, feature = st.dims("batch time feature")
    ids = st.bind(token_ids)[batch, time]
    embedded: Array = st.bind(table)[ids, feature].order(batch, time, feature)
    return embedded


def causal_attention(queries: Array, keys: Array, values: Array, heads: int) -> Array:
    """Multi-head attention in which no position sees a later one. All are (batch, time, heads * feature)."""
    batch, query, key, feature = st.dims("batch query key feature")
    head = st.Dim("head", heads)
    q = st.bind(queries)[batch, query, (head, feature)]
    k = st.bind(keys)[batch, key, (head, feature)]
    v = st.bind(values)[batch, key, (head, feature)]

    scores = (q * feature.size**-0.5 * k).sum(feature)
    masked: Any = np.where(key <= query, scores, -np.inf)
    weights = np.exp(masked - masked.max(key))
    attended = (weights * v).sum(key) / weights.sum(key)
    merged: Array = attended.order(batch, query, (head, feature))
    return merged


def gram_matrix(activations: Array) -> Array:
    """The mean product of each two channels: (batch, time, channel) gives (batch, channel, channel)."""
    batch, time, row, column = st.dims("batch time row column")
    x = st.bind(activations)
    gram: Array = (x[batch, time, row] * x[batch, time, column]).mean(time).order(batch, row, column)
    return gram


def main() -> None:
    rng = np.random.default_rng(0)
    embedded = embed(rng.standard_normal((100, 16)), rng.integers(100, size=(2, 10)))
    attended = causal_attention(embedded, embedded, embedded, heads=4)
    print(embedded.shape, attended.shape, gram_matrix(attended).shape)


if __name__ == "__main__":
    main()
