"""Symbolic shapes for whole ONNX models: `examples/onnx_shapes.py` beside onnxruntime's own tool."""

import pytest

from tests.onnx_models import LIGHT_NAMES, light_model, minilm

onnx_shapes = pytest.importorskip("examples.onnx_shapes")
theirs = pytest.importorskip("onnxruntime.tools.symbolic_shape_infer")

UNFINISHED = ("bvlc_alexnet", "inception_v1", "squeezenet", "vgg19")
CONTENDERS = {
    "shapetools": onnx_shapes.infer,
    # Without auto_merge it stops at the first pair of extents that it cannot prove equal.
    "onnxruntime": lambda model: theirs.SymbolicShapeInference.infer_shapes(model, auto_merge=True),
}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("name", ["minilm", *LIGHT_NAMES])
def test_model(benchmark, name, contender, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # onnxruntime's tool saves a model that it cannot finish where it runs
    model = minilm() if name == "minilm" else light_model(name)
    benchmark.group = name
    if contender == "onnxruntime" and name in UNFINISHED:
        with pytest.raises(Exception, match="Incomplete"):
            CONTENDERS[contender](model)
        pytest.skip("onnxruntime's tool does not finish this model")
    assert benchmark.pedantic(CONTENDERS[contender], (model,), rounds=3)
