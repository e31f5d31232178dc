"""Print the shape of every tensor in an ONNX model, and what had to be assumed.

    python examples/onnx_shapes.py model.onnx
    python examples/onnx_shapes.py resnet.onnx --input "batch, 3, height, width"

Each operator is one call to a shape rule. Some operators take a shape as an input, so small integer tensors
also carry their values, as NumPy arrays of ints and `Size`s. NumPy itself computes those.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import shapetools as st

Extents = tuple[int | st.Size, ...]
MAX_TRACKED = 64  # elements of a tensor whose values are followed: enough for any shape
INTEGER_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)


class Tensor(NamedTuple):
    shape: Extents
    values: np.ndarray | None = None


class Node:
    """A node's attributes and inputs. Later opsets turned many of the former into the latter."""

    def __init__(self, proto: onnx.NodeProto, tensors: Mapping[str, Tensor]) -> None:
        self.attributes = {each.name: helper.get_attribute_value(each) for each in proto.attribute}
        self.inputs = [tensors[name] if name else None for name in proto.input]
        self.shapes = [tensor.shape for tensor in self.inputs if tensor]
        self.output_count = len(proto.output)

    def get(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, or else the values of the input at `position`."""
        tensor = self.inputs[position] if position is not None and position < len(self.inputs) else None
        if name in self.attributes or tensor is None:
            return self.attributes.get(name, default)
        if tensor.values is None:
            raise st.ShapeError(f"its {name} input depends on data")
        return tensor.values.tolist()


# Shapes


def constant(proto: onnx.TensorProto) -> Tensor:
    shape = st.Shape(proto.dims)
    is_tracked = proto.data_type in INTEGER_TYPES and shape.size <= MAX_TRACKED
    is_loaded = proto.data_location != onnx.TensorProto.EXTERNAL
    return Tensor(shape, numpy_helper.to_array(proto).astype(object) if is_tracked and is_loaded else None)


def constant_node(node: Node) -> Tensor:
    [value] = node.attributes.values()
    return constant(
        value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.array(value))
    )


def shape_node(node: Node) -> Tensor:
    extents = node.shapes[0][node.get("start") : node.get("end")]
    return Tensor((len(extents),), None if -1 in extents else np.array(extents, object))


def pairs(pads: Sequence[Any]) -> list[tuple[Any, Any]]:
    """ONNX lists every axis's start, and then every end."""
    half = len(pads) // 2
    return list(zip(pads[:half], pads[half:], strict=True))


def window_options(node: Node) -> dict[str, Any]:
    is_same = node.get("auto_pad", b"").startswith(b"SAME")
    return {
        "stride": node.get("strides", 1),
        "padding": "same" if is_same else pairs(node.get("pads", [0, 0])),
        "dilation": node.get("dilations", 1),
    }


def conv(node: Node) -> Extents:
    return st.conv_shape(*node.shapes[:2], groups=node.get("group", 1), **window_options(node))


def conv_transpose(node: Node) -> Extents:
    options = {"groups": node.get("group", 1), "output_padding": node.get("output_padding", 0)}
    shape = st.conv_transpose_shape(*node.shapes[:2], **options, **window_options(node))
    return (*shape[:2], *node.get("output_shape", shape[2:]))


def pool(node: Node) -> Extents:
    ceil_mode = bool(node.get("ceil_mode"))
    return st.pool_shape(
        node.shapes[0], node.get("kernel_shape"), ceil_mode=ceil_mode, **window_options(node)
    )


def global_pool(node: Node) -> Extents:
    return st.reduce_shape(node.shapes[0], range(2, len(node.shapes[0])), keepdims=True)


def reduction(node: Node) -> Extents:
    axes = node.get("axes", position=1) or (() if node.get("noop_with_empty_axes") else None)
    return st.reduce_shape(node.shapes[0], axes, keepdims=node.get("keepdims", True))


def gemm(node: Node) -> Extents:
    left = st.transpose_shape(node.shapes[0]) if node.get("transA") else node.shapes[0]
    right = st.transpose_shape(node.shapes[1]) if node.get("transB") else node.shapes[1]
    return st.broadcast_shapes(st.matmul_shape(left, right), *node.shapes[2:])


def reshape(node: Node) -> Extents:
    # A 0 copies an extent, as it does in MXNet.
    return st.reshape_shape(node.shapes[0], node.get("shape", position=1), mxnet=not node.get("allowzero"))


def flatten(node: Node) -> Extents:
    parts = node.shapes[0][: node.get("axis", 1)], node.shapes[0][node.get("axis", 1) :]
    return tuple(st.reshape_shape(part, -1)[0] for part in parts)


def slices(node: Node) -> tuple[slice, ...]:
    starts, ends = node.get("starts", position=1), node.get("ends", position=2)
    axes, steps = node.get("axes", range(len(starts)), 3), node.get("steps", [1] * len(starts), 4)
    index = [slice(None)] * len(node.shapes[0])
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return tuple(index)


def gather(node: Node) -> Extents:
    return st.eval_shape(lambda data, indices: data.take(indices, node.get("axis", 0)), *node.shapes)


def split(node: Node) -> list[Extents]:
    sizes = node.get("split", position=1)
    where = node.output_count if sizes is None else np.cumsum(sizes[:-1])
    return list(st.split_shapes(node.shapes[0], where, node.get("axis", 0)))


def pad(node: Node) -> Extents:
    axes = node.get("axes", range(len(node.shapes[0])), 3)
    return st.pad_shape(node.shapes[0], dict(zip(axes, pairs(node.get("pads", position=1)), strict=True)))


SAME_SHAPE = """
    Abs BatchNormalization Cast Ceil Clip Cos CumSum Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    Identity InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax Neg Not Reciprocal Relu
    Sigmoid Sin Softmax Softplus Sqrt Tanh Trilu
"""
BROADCASTING = "Add And Div Equal Greater Less Max Mean Min Mod Mul Or PRelu Pow Sub Sum Where Xor"
REDUCING = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"

RULES: dict[str, Callable[[Node], Tensor | Extents | list[Extents]]] = {
    **dict.fromkeys(SAME_SHAPE.split(), lambda node: node.shapes[0]),
    **dict.fromkeys(BROADCASTING.split(), lambda node: st.broadcast_shapes(*node.shapes)),
    **dict.fromkeys(REDUCING.split(), reduction),
    **dict.fromkeys(["AveragePool", "MaxPool"], pool),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], global_pool),
    "Concat": lambda node: st.concat_shape(node.shapes, node.get("axis")),
    "Constant": constant_node,
    "ConstantOfShape": lambda node: tuple(node.get("shape", position=0)),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Einsum": lambda node: st.einsum_shape(node.get("equation").decode(), *node.shapes),
    "Expand": lambda node: st.broadcast_shapes(node.shapes[0], node.get("shape", position=1)),
    "Flatten": flatten,
    "Gather": gather,
    "Gemm": gemm,
    "MatMul": lambda node: st.matmul_shape(*node.shapes),
    "Pad": pad,
    "Reshape": reshape,
    "Shape": shape_node,
    "Slice": lambda node: st.index_shape(node.shapes[0], slices(node)),
    "Split": split,
    "Squeeze": lambda node: st.squeeze_shape(node.shapes[0], node.get("axes", position=1)),
    "Tile": lambda node: st.tile_shape(node.shapes[0], node.get("repeats", position=1)),
    "Transpose": lambda node: st.transpose_shape(node.shapes[0], node.get("perm")),
    "Unsqueeze": lambda node: st.expand_dims_shape(node.shapes[0], node.get("axes", position=1)),
}
# The other outputs of these are statistics, which have shapes of their own.
FIRST_OUTPUT_ONLY = {"BatchNormalization", "LayerNormalization"}

# Values, given those of all the inputs. The result is then given the shape that the rule found.

VALUES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Identity", "Reshape", "Squeeze", "Unsqueeze"], lambda node, data, *_: data),
    "Add": lambda node, left, right: left + right,
    "Cast": lambda node, data: data if node.get("to") in INTEGER_TYPES else None,
    "Concat": lambda node, *parts: np.concatenate(parts, node.get("axis")),
    "Gather": lambda node, data, indices: data.take(indices.astype(int), node.get("axis", 0)),
    "Mul": lambda node, left, right: left * right,
    "Slice": lambda node, data, *_: data[slices(node)],
    "Sub": lambda node, left, right: left - right,
}


def infer_node(proto: onnx.NodeProto, tensors: Mapping[str, Tensor]) -> list[Tensor]:
    if proto.op_type not in RULES or (proto.op_type in FIRST_OUTPUT_ONLY and any(proto.output[1:])):
        raise st.ShapeError("this example has no rule for it")
    node = Node(proto, tensors)
    result = RULES[proto.op_type](node)
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, list):
        return [Tensor(shape) for shape in result]
    values = None
    if proto.op_type in VALUES and all(tensor.values is not None for tensor in node.inputs if tensor):
        values = VALUES[proto.op_type](node, *(tensor.values for tensor in node.inputs if tensor))
    return [Tensor(result, None if values is None else np.array(values, object).reshape(result))] * len(
        proto.output
    )


def declared_shape(value: onnx.ValueInfoProto) -> Extents:
    if not value.type.tensor_type.HasField("shape"):
        raise st.ShapeError(f"the input {value.name!r} has no declared shape; give it one with --input")
    return st.parse_symbolic(str(value.type))


def infer(
    model: onnx.ModelProto, input_shapes: Sequence[str] = ()
) -> tuple[dict[str, Extents], st.Assumptions, list[str]]:
    """Every tensor's shape, the assumptions, and for each the node that needed it.

    `input_shapes` replace the declared shapes of the first inputs.
    """
    tensors = {proto.name: constant(proto) for proto in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in tensors]
    if len(input_shapes) > len(inputs):
        raise st.ShapeError(f"{len(input_shapes)} shapes were given for {len(inputs)} input(s)")
    shapes = [*map(st.parse_symbolic, input_shapes), *map(declared_shape, inputs[len(input_shapes) :])]
    tensors |= {value.name: Tensor(shape) for value, shape in zip(inputs, shapes, strict=True)}
    needed_by: list[str] = []
    with st.assumptions() as assumed:
        for proto in model.graph.node:
            name = f"{proto.op_type} {proto.name or proto.output[0]}"
            try:
                tensors.update(zip(proto.output, infer_node(proto, tensors), strict=True))
            except st.ShapeError as error:
                raise st.ShapeError(f"{name}: {error}") from None
            needed_by += [name] * (len(assumed) - len(needed_by))
    return {name: tensor.shape for name, tensor in tensors.items() if name}, assumed, needed_by


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("--input", action="append", default=[], help="the shape of the next input")
    arguments = parser.parse_args()
    try:
        shapes, assumed, needed_by = infer(
            onnx.load(arguments.model, load_external_data=False), arguments.input
        )
    except (OSError, st.ShapeError) as error:
        parser.exit(1, f"{error}\n")
    for name, shape in shapes.items():
        print(f"{name}: [{', '.join(map(str, shape))}]")
    for assumption, node in zip(assumed, needed_by, strict=True):
        print(f"assumed {assumption.left} == {assumption.right}, for {node}")


if __name__ == "__main__":
    main()
