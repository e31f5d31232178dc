"""What a type checker sees of the public names. mypy checks this file, and nothing runs it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import shapetools as st

Symbolic = tuple[int | st.Size, ...]


def einsums(a: NDArray[np.float32]) -> None:
    assert_type(st.einsum("ij,jk", a, a), NDArray[Any])
    assert_type(st.einsum(a, [0, 1], a, [1, 2]), NDArray[Any])
    assert_type(st.einsum("ij,jk", a, a, out=a), NDArray[np.float32])
    assert_type(st.contract("(row col) -> col row", a, row=2), NDArray[Any])
    assert_type(st.tensordot(a, a, 1), NDArray[Any])
    assert_type(st.einsum_plan("ij,jk", a, a)(a, a), NDArray[Any])
    assert_type(st.einsum_vjp("ij,jk", a, a), tuple[NDArray[Any], st.Pullback])


def bound_arrays(a: NDArray[np.float32]) -> None:
    i, j = st.dims("i j")
    x = st.bind(a)[i, j]
    assert_type(x, st.BoundArray)
    assert_type(-(2 * x + 1) / x, st.BoundArray)
    assert_type((x * x).sum(j), st.BoundArray)
    assert_type(x.max(j).order(i), NDArray[Any])
    assert_type(i < j, st.BoundArray)
    assert_type(i * j + 1, st.Dim)
    assert_type(i.size, int | st.Size | NDArray[np.int64])


def rules_on_integers(shape: tuple[int, ...]) -> None:
    assert_type(st.broadcast_shapes(shape, (None, 1)), st.Shape)
    assert_type(st.concat_shape([shape, shape]), st.Shape)
    assert_type(st.conv_shape(shape, shape, stride=2, padding="same"), st.Shape)
    assert_type(st.conv_shape(shape, shape, padding=[(1, 2), (0, 0)]), st.Shape)
    assert_type(st.conv_transpose_shape(shape, shape, stride=(2, 2)), st.Shape)
    assert_type(st.einsum_shape("ij,jk", shape, shape), st.Shape)
    assert_type(st.expand_dims_shape(shape, 0), st.Shape)
    assert_type(st.index_shape(shape, np.s_[0, ..., None, [0, 2]]), st.Shape)
    assert_type(st.index_shape(shape, np.s_[1:, ::2]), st.Shape)
    assert_type(st.matmul_shape(shape, [3, 4]), st.Shape)
    assert_type(st.pad_shape(shape, [(1, 2)]), st.Shape)
    assert_type(st.pad_shape(shape, {0: (1, 2)}), st.Shape)
    assert_type(st.pool_shape(shape, (2, 2)), st.Shape)
    assert_type(st.reduce_shape(shape, (0, 1)), st.Shape)
    assert_type(st.reshape_shape(shape, -1), st.Shape)
    assert_type(st.reshape_shape(shape, (2, -1)), st.Shape)
    assert_type(st.split_shapes(shape, 2), tuple[st.Shape, ...])
    assert_type(st.squeeze_shape(shape), st.Shape)
    assert_type(st.stack_shape([shape, shape]), st.Shape)
    assert_type(st.tensordot_shape(shape, shape, ([0], [1])), st.Shape)
    assert_type(st.tile_shape(shape, 2), st.Shape)
    assert_type(st.transpose_shape(shape), st.Shape)


def rules_on_symbols(n: st.Size) -> None:
    assert_type(st.broadcast_shapes((n, 1), (3,)), Symbolic)
    assert_type(st.conv_shape((1, 3, 8), (4, 3, 3), stride=n), Symbolic)
    assert_type(st.index_shape((8,), np.s_[:n]), Symbolic)
    assert_type(st.matmul_shape("n, 3", (3, 4)), Symbolic)
    assert_type(st.reduce_shape(st.NamedShape(N=n), "N"), st.NamedShape)
    assert_type(st.Size.min(n + 1, 512), st.Size)
