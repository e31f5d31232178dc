"""`examples/onnx_shapes.py` against the shapes that onnxruntime really computes."""

import copy

import numpy as np
import pytest

import shapetools as st
from tests.onnx_models import LIGHT_MODELS, LIGHT_NAMES, light_model, minilm, onnx
from tests.processes import ROOT, output_of

onnxruntime = pytest.importorskip("onnxruntime")
onnx_shapes = pytest.importorskip("examples.onnx_shapes")


def session_for_shapes(model):
    """It gives the shape of every node's outputs, and no tensor, so that none has to be kept."""
    model = copy.deepcopy(model)
    names = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    for name in names:
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]))
        model.graph.output.append(onnx.ValueInfoProto(name=f"shape of {name}"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return names, onnxruntime.InferenceSession(model.SerializeToString(), options)


def check(model, sizes_that_run, sizes_that_fail=()):
    shapes, assumed, _ = onnx_shapes.infer(model)
    names, session = session_for_shapes(model)

    def evaluate(name, sizes):
        return [st.Size(extent).evaluate(sizes) for extent in shapes[name]]

    def run(sizes):
        dtypes = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
        feed = {x.name: np.zeros(evaluate(x.name, sizes), dtypes[x.type]) for x in session.get_inputs()}
        return [shape.tolist() for shape in session.run(None, feed)]

    for sizes in sizes_that_run:
        assert assumed.hold(sizes)
        assert {name: evaluate(name, sizes) for name in names} == dict(zip(names, run(sizes), strict=True))
    for sizes in sizes_that_fail:
        assert not assumed.hold(sizes)
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(sizes)
    return assumed


def test_the_light_models_are_there():
    assert len(LIGHT_NAMES) >= 9


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", LIGHT_NAMES)
def test_light_models(name):
    usual, other = {"batch": 1, "height": 224, "width": 224}, {"batch": 2, "height": 64, "width": 97}
    if name in ("densenet121", "squeezenet"):
        assert not check(light_model(name), [usual, other])
    else:  # a reshape to fixed extents allows only sizes near the usual one
        near = usual | ({"height": 223} if name in ("resnet50", "shufflenet") else {"width": 226})
        assert check(light_model(name), [usual, near], [other])


@pytest.mark.unsanitized
def test_minilm():
    short, long, too_long = ({"batch_size": b, "sequence_length": n} for b, n in [(3, 7), (1, 40), (1, 513)])
    [assumption] = check(minilm(), [short, long], [too_long])
    length = st.Size("sequence_length")
    assert (assumption.left, assumption.right) == (length, st.Size.min(length, 512))


def test_the_operators_that_those_models_lack():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        graph (float[b, 4, "image height", 6] x, float[4, 2, 3, 3] w) => (float[?, ?] y) {
            up = ConvTranspose <strides = [2, 2], pads = [1, 0, 1, 2], output_padding = [1, 0],
                                group = 2> (x, w)
            widths = Constant <value_ints = [0, 0, 1, 2, 0, 0, 3, 0]> ()
            padded = Pad (up, widths)
            sizes = Constant <value_ints = [1, 3]> ()
            first, rest = Split <axis = 1> (padded, sizes)
            one = Constant <value_ints = [1]> ()
            plane = Squeeze (first, one)
            shape = Shape (rest)
            wide = Expand (first, shape)
            counts = Add (shape, one)
            tiled = Tile (x, counts)
            minus_one = Constant <value_ints = [-1]> ()
            two = Constant <value_ints = [2]> ()
            back = Slice (wide, minus_one, one, two, minus_one)
            pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2], auto_pad = "SAME_UPPER"> (back)
            gram = Einsum <equation = "bij,bkj->bik"> (plane, plane)
            total = ReduceSum <keepdims = 0> (gram, one)
            y = Flatten <axis = 2> (pooled)
        }
    """)
    assert not check(model, [{"b": 1, "image height": 2}, {"b": 3, "image height": 5}])


def test_the_command():
    script, model = ROOT / "examples" / "onnx_shapes.py", LIGHT_MODELS / "light_vgg19.onnx"
    printed = output_of(script, model, "--input", "n, 3, h, 224")
    assert "[n, 512, h//32, 7]" in printed
    assert "assumed (h//32)*n == 7, for Reshape" in printed
