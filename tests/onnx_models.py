"""The real models that the ONNX example is tested and timed on."""

from pathlib import Path

import pytest

onnx = pytest.importorskip("onnx")

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_NAMES = sorted(path.stem.removeprefix("light_") for path in LIGHT_MODELS.glob("*.onnx"))


def light_model(name):
    """One of the image networks that the `onnx` package ships, with symbolic batch, height and width."""
    model = onnx.load(LIGHT_MODELS / f"light_{name}.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    [image] = [value for value in model.graph.input if value.name not in weights]
    for axis, symbol in {0: "batch", 2: "height", 3: "width"}.items():
        image.type.tensor_type.shape.dim[axis].dim_param = symbol
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    return model


def minilm():
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    return onnx.load(path)
