"""`Shape.parse` on what programs print, on what it must refuse, and on mutations of both."""

import ast
import io
import random
import re

import numpy as np
import pytest

from shapetools import Shape, ShapeError, parse_symbolic

MAX_RANK = 65_536
MAX_TEXT_LENGTH = 2_097_152

SPELLINGS = {
    (): [
        *["()", "[ ]", "Shape()", "torch.Size([])", "TensorShape([])", "f32[]", "int32[]", "~float32[]"],
        *["tensor<f32>", "float", "%x[FLOAT, scalar]", "shape { }", "Float(requires_grad=0, device=cpu)"],
        *["ShapedArray(float32[], weak_type=True)", "array([], dtype=int64)", "Float()"],
        *["tf.Tensor(5, shape=(), dtype=int32)", "0-dimensional Array{Float64, 0}:\n1.0"],
    ],
    (3,): [
        *["3", "+3", "3L", "3,", "(3)", "[3 L]", "shape=3", "Shape(3)", "Tensor[(3), float32]", "pred[3]"],
        *["tensor<3xcomplex<f64>>", "memref<3xvector<4xf32>>", "tensor<3x!quant.uniform<i8:f32, 0.5>>"],
        *[
            "tensor<3xindex>",
            "key<fry>[3]",
            "tensor<3xf8E4M3FN>",
            "--shapes=lengths:3",
            "%onnx::Conv_1[INT64, 3]",
        ],
        "<tf.Tensor: shape=(3,), dtype=float32, numpy=array([1., 2., 3.], dtype=float32)>",
        *["3-element Vector{Int64}:\n 1\n 2\n 3", "3-element BitVector", '"3",,'],
        "dask.array<ones_like, shape=(3,), dtype=<U3, chunksize=(3,), chunktype=numpy.ndarray>",
    ],
    (2, 3): [
        *["2;3", '"2","3"', '"2";"3";"";\n;;\n', "2\t3\t\t", "2,3,,\n,,,\n", "2; 3", "['2', '3']", "“2, 3”"],
        *["2×3 Matrix{Float64}:\n 1.0 2.0 3.0\n 4.0 5.0 6.0", "2×3 BitMatrix:", "2x3 Array{Int64,2}"],
        "2×3 adjoint(::Matrix{Int64}) with eltype Int64:",
        *["input:0:2x3", "--shapes=onnx::Conv_0:2x3", "shape=2, 3, dtype=float32", "shape { dim: 2 dim: 3 }"],
        *['<HDF5 dataset "x": shape (2, 3), type "<f8">', "<Array memory://1 shape=(2, 3) dtype=float64>"],
        '{"chunks": [1, 3], "shape": [2, 3], "codecs": [{"configuration": {"chunk_shape": [1, 3]}}]}',
        "Type : Array\nShape : (2, 3)\nChunk shape : (1, 3)\nNo. bytes : 48 (48)",
        'input [\n {\n  name: "x"  # it\'s no shape: [9]\n  data_type: TYPE_FP32\n  dims: [ 2, 3 ]\n }\n]',
        *[
            "name: x\nshape: 2x3\ndtype: f32",
            "[input]\nshape = 2, 3\n",
            "'TensorSpec(shape=(2, 3), name=None)'",
        ],
        '{"name": "x", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}',
        *["2, 3", "2 3", "2,\n3", "2x3", "2X3", "2×3", "2 x 3", "(2x3)", "[2 x 3]", "{2,3}", "[2\n 3]"],
        *["(2L, 3L)", "(2 L,3)", "(2L ,3,)", "'[2, 3]'", '"(2, 3)"', "`2x3`", "Shape((2, 3))"],
        *[
            "shape=(2, 3)",
            "shape = 2, 3",
            "'shape': (2, 3), ",
            "x.shape: torch.Size([2, 3])",
            "dims: [ 2, 3 ]",
        ],
        *["Output shape: (2, 3)", "shape=(2, 3), dtype=float32", "__shape__=(2, 3)", "größe: 2×3"],
        *[
            "(np.int64(2), np.int32(3))",
            "(tensor(2), tensor(3))",
            "array([2, 3], dtype=int32)",
            "tensor([2, 3])",
        ],
        "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }",
        *["tensor(..., device='meta', size=(2, 3))", "paddle.Size([2, 3])", "<NDArray 2x3 @cpu(0)>"],
        *["Float(2, 3, strides=[3, 1], requires_grad=0, device=cpu)", "%x : Long(2, 3)"],
        *['x: "f32[2, 3]"', "f32[2, 3][3, 1]cpu", "bf16[2, 3][3, 1]cuda:0", "float8_e5m2[2,3]"],
        *["ShapedArray(float32[2,3])", "ShapeDtypeStruct(shape=(2, 3), dtype=float32)"],
        *["Traced<ShapedArray(float32[2,3])>with<DynamicJaxprTrace(level=1/0)>", "JitTracer<int8[2,3]>"],
        *["f32[2,3]{0,1}", "bf16[2,3]{1,0:T(8,128)(2,1)S(1)}", "%arg0: tensor<2x3xf32>", "vector<2x3xi8>"],
        *["memref<2x3xf32, affine_map<(d0, d1) -> (d1, d0)>>", "Tensor[(2, 3), float32]", "<Shape: [2,3]>"],
        *["input:2x3", "--optShapes=input:2x3", "'input:0':2x3", "/model/input-1:2x3", "%x[FLOAT, 2x3]"],
        "NodeArg(name='shape=(9,)', type='tensor(float)', shape=[2, 3])",
        "tf.Tensor(\n[[1 2 3]\n [4 5 6]], shape=(2, 3), dtype=int32)",
    ],
    (-1, 3): [
        *["None x 3", "(−1, 3)", "-1;3", "null 3"],
        'name: "x"\ntype {\n tensor_type {\n  elem_type: 1\n  shape { dim { } dim { dim_value: 3 } } } }',
        *["(None, 3)", "(?, 3)", "[null, 3]", "None, 3", "?,3", "-1x3", "?x3", "[-1  3]", "[(None, 3)]"],
        *["TensorShape([None, 3])", "TensorShape([Dimension(None), Dimension(3)])", "Float(*, 3)"],
        *["dim { size: -1 } dim { size: 3 name: 'c' }", "shape {\n dim { }\n dim { dim_value: 3 }\n}"],
        "<KerasTensor shape=(None, 3), dtype=float32, sparse=False, name=keras_tensor>",
        "<KerasTensor: shape=(None, 3) dtype=float32 (created by layer 'input_1')>",
        "TensorSpec(shape=(None, 3), dtype=tf.float32, name=None)",
        *["<tf.Tensor 'x:0' shape=(?, 3) dtype=float32>", 'Tensor("x:0", shape=(?, 3), dtype=float32)'],
        *["tensor<?x3xf32>", "memref<?x3xf32, strided<[?, 1], offset: ?>>", "!torch.vtensor<[?,3],f32>"],
        *["float[?,3]", "%x[FLOAT, ?x3]", "input:-1x3", "<PartialShape: [?,3]>", "{?,3}"],
    ],
    (-1,): ["?", "-1", "(None,)", "Shape(None)", "dim { }"],
    (0,): ["0", "-0", "tensor<0xf32>"],
    (0, 10): ["0x10", "array([], shape=(0, 10), dtype=float64)", "tensor([], size=(0, 10))"],
    (1, 224): ["1,224"],
    (224, 224, 3): ["224 x 224 x 3", "224 × 224 × 3", "224 x224 x3"],
    (0, -4, -1, 2, -2): ["(0, -4, -1, 2, -2)", "[ 0 -4 -1  2 -2]"],
    (2**63 - 1, -(2**63)): ["9223372036854775807x-9223372036854775808"],
    None: [
        *["None", "shape=None", "<unknown>", "shape=<unknown>", "TensorShape(None)", "unknown_rank: true"],
        *["tensor<*xf32>", "!torch.vtensor<*,f32>", "float[]", "%x[FLOAT]", "[...]", "<PartialShape: [...]>"],
        *["TensorSpec(shape=None, dtype=tf.float32)", "shape { unknown_rank: true }", '{"shape": null}'],
    ],
}
READABLE = [(text, extents) for extents, texts in SPELLINGS.items() for text in texts]

# `§` marks the position that the message must give.
REFUSALS = {
    "empty": ["§", "§ \r\n", "§\ufeff"],
    "ends before": ["(2, 3§", "(2,§", "(§", "shape=§", "'(2, 3)§", "tensor<2xf32§", "f32[2]{0§"],
    "mismatched": ["(3,4§]", "[3,4§)", "(3,4)§)", "3,4§)", "f32[2]{0§)", "Foo(shape=(2,), a=[1§))"],
    "more than one shape": [
        *["(2,3) §(4,)", "(2x3§ and 4x5)", "(§f32[3,2]{1,0}, f32[])", "(§(2, 3), (4,))", "[(2, 3)§, (4,)]"],
        *["a:1x3,§b:1x4", "2x3§ 4x5", "2, 3\t§4, 5", "2, 3\n§4, 5", "3\r\n§4", "float[2]§[3]", "(3,4)§x"],
        *["Foo(shape=(2,), §shape=(3,))", "64 1 28 28 §(50176)", "a=(2, 3), §b=(4,)", "array([§[2, 3]])"],
        *["§tf.Tensor([2 3], shape=(2,), dtype=int32)", "ShapedArray(f32[2],§ f32[3])", "Shape([2]§, [3])"],
        "§<tf.Tensor: shape=(2,), dtype=int32, numpy=array([2, 3], dtype=int32)>",
        *[
            "2 3\n§4 5",
            "2,3,\n§4,5,\n",
            "2;3\n§4;5",
            "- 2\n§- 3",
            "(2§; 3)",
            "2,5§;3",
            "1 234§\t3",
            '"2"\n§"3"',
        ],
        *[
            "§expected shape (2, 3), got (4, 5)",
            '§{"shape": [2], "data": [2, 3]}',
            "§array([2, 3], shape=(2,))",
        ],
        *["§Tensor(shape=[2], dtype=int64,\n [2, 3])", "dims: [2]\nreshape { §shape: [1, 2] }"],
        *["Foo(shape=(2,) §* 3)", "shape: (2, 3)\n§shape: 4x5", "2×3 BitMatrix:\n§3×3 BitMatrix:"],
    ],
    "float": ["(§3.0, 4)", "§1.10", "§1e3", "(2, §3.)", "(§.5,)", "[§1E+3]", "(§nan,)", "array([§2., 3.])"],
    "range": ["[1,§1..10]", "[§..10]", "[§2..]", "f32[§<=23,44]", "input:[8§~20,3]", "[1§:2, 1:3]"],
    "leading zero": ["1,§024", "(§010,)", "§00", "2x§03", "(§-01,)"],
    "int64": ["(§9223372036854775808,)", "§-9223372036854775809", "2x§18446744073709551617"],
    "parse_symbolic": [
        *["(§batch, 3)", "§b, 2*h", "2§*3", "(3 §- 1,)", "(3§-1,)", "2x§n", "§batchx3", "3 §h w", "3 §L"],
        *[
            "torch.Size([2, §j1, 3])",
            "f32[2§*s75 - 1, s96]",
            "[§'batch', 3]",
            "[§s32, u8]",
            "2 §- 3",
            "224§*224*3",
            "(§α,)",
        ],
        *["%x[FLOAT, §batchx3]", 'dim { dim_param: §"n" }'],
        *["§*batch c", "§... c", "§#b 3", "§_ 3", "rows=4 §cols=3", "§b (c h) w", "[1, 2, §..., 9]"],
        *["§float32", "dtype=§float"],
    ],
    "may not be a shape": ["§input:0", "§ndim=3", "§axis=-1"],
    "boolean": ["(§True,4)"],
    "cannot separate digits": ["1§_000", "1§'000"],
    "unexpected character": ["§３", "(2§，3)", "(2, 3§\0)", "§😀"],
    "comma": ["(§,)", "(3,§,4)", "(3 §4)", "2\u200b§24", "[2 §3 L]", "2;§;3"],
    "thousands": ["12§\u202f345", "(1§\xa0234, 3)", "n 12§\u2009345"],
    "no extent between": ['"2",§"","3"'],
    "brackets": ["Foo(shape=§3)", "name: x\nshape: §3"],
    "no extent after": ["2x3§x"],
    "letter cannot follow": ["0x1§F", "(2§h,)"],
    "no shape or dims field": ["§Foo(a=(2, 3))", "§<Foo 2x3>"],
    "scalable": ["vector<§[4]x8xi8>"],
    "not a known dtype": ["§x[3]", "§shape[1]"],
    "element type": ["tensor<2x3§>", "tensor<2x§Nxf32>", "tensor<§s0x3xf32>"],
    "surrogate": ["(2, §\ud800)"],
}
REFUSED = [(marked, cause) for cause, texts in REFUSALS.items() for marked in texts]


@pytest.mark.parametrize(("text", "extents"), READABLE)
def test_spellings(text, extents):
    pasted = "\ufeff " + re.sub(" (?!224)", "\xa0", text).replace("\n", "\r\n") + "\u200b\r\n"
    for variant in [text, text.encode(), bytearray(text.encode()), pasted, pasted.encode()]:
        assert Shape.parse(variant, optional=True) == extents
    if extents is not None:
        assert parse_symbolic(text) == parse_symbolic(pasted) == extents
    else:
        with pytest.raises(ShapeError, match=r"unknown rank.*optional=True"):
            Shape.parse(text)


@pytest.mark.parametrize(("marked", "cause"), REFUSED, ids=ascii)
def test_refusals(marked, cause):
    with pytest.raises(ShapeError, match=rf"at position {marked.index('§')} .*{cause}"):
        Shape.parse(marked.replace("§", ""), optional=True)


def test_a_position_indexes_what_was_given():
    with pytest.raises(ShapeError, match=r"position 4 \('é'\)"):
        Shape.parse("2×3×é")
    with pytest.raises(ShapeError, match="position 6 "):
        Shape.parse("2×3×é".encode())


@pytest.mark.parametrize("raw", ["(2, 3)".encode("utf-16"), "2×3".encode("latin-1"), b"2\xe0\x80\xa03"])
def test_bytes_must_be_utf8(raw):
    with pytest.raises(ShapeError, match="UTF-8"):
        Shape.parse(raw)


def test_no_other_character_passes_for_ascii():
    for text in ["(2,3)", "f32[2]", "'-2x?'"]:
        for at, character in enumerate(text):
            with pytest.raises(ShapeError):
                Shape.parse(text[:at] + chr(0x2100 + ord(character)) + text[at + 1 :])


@pytest.mark.parametrize("value", [None, 3, (2, 3)])
def test_only_text_is_parsed(value):
    with pytest.raises(TypeError, match="str or bytes"):
        Shape.parse(value)


def test_what_numpy_prints():
    shape = (1, 3, 224, 0, *[1] * 50)
    file = io.BytesIO()
    np.save(file, np.empty(shape))
    npy_header = file.getvalue()[10:]
    extents = np.array(shape)
    for text in [str(extents), repr(extents), str(tuple(extents)), repr(np.empty(shape)), npy_header]:
        assert Shape.parse(text) == shape
    assert Shape.parse(repr(np.empty((0, 3), np.uint8))) == (0, 3)


def test_what_torch_prints():
    torch = pytest.importorskip("torch")
    tensor = torch.empty(2, 0, 3)
    script_type = torch._C.TensorType.create_from_tensor(tensor)
    for value in [tensor.shape, tensor, tensor.to("meta"), torch.tensor(tensor.shape), script_type.str()]:
        assert Shape.parse(str(value)) == (2, 0, 3)


def test_what_stores_and_model_formats_print():
    h5py, da, onnx = map(pytest.importorskip, ["h5py", "dask.array", "onnx"])
    dataset = h5py.File(io.BytesIO(), "w").create_dataset("x", (2, 3), "<f8")
    value = onnx.helper.make_tensor_value_info("x:0", onnx.TensorProto.FLOAT, [2, 3])
    for printed in [dataset, da.ones((2, 3), chunks=1), value, onnx.helper.printable_value_info(value)]:
        assert Shape.parse(str(printed)) == (2, 3)


def test_formats():
    assert [f"{Shape(2, None, 4):{spec}}" for spec in ["", "mxnet", "x"]] == [
        "(2, -1, 4)",
        "[2,-1,4]",
        "2x-1x4",
    ]
    assert [f"{Shape():{spec}}" for spec in ["", "mxnet", "x"]] == ["()", "[]", "()"]
    assert repr(Shape(2, 3)) == "Shape(2, 3)"
    with pytest.raises(ShapeError, match="'mxnet' or 'x'"):
        format(Shape(2), "X")


def test_every_format_reads_back():
    rng = random.Random(0)
    for _ in range(1000):
        shape = Shape(rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(66) for _ in range(rng.randrange(20)))
        for text in [str(shape), repr(shape), f"{shape:mxnet}", f"{shape:x}", shape.to_json()]:
            assert Shape.parse(text) == shape


def test_limits():
    longest = Shape(-(2**63)) * MAX_RANK
    assert Shape.parse(repr(longest)) == longest
    assert Shape.parse("3".center(MAX_TEXT_LENGTH)) == (3,)
    with pytest.raises(ShapeError, match=str(MAX_RANK)):
        Shape.parse("1," * (MAX_RANK + 1))
    for text in ["3".center(MAX_TEXT_LENGTH + 1), "3".center(MAX_TEXT_LENGTH, "\xa0")]:
        with pytest.raises(ShapeError, match=str(MAX_TEXT_LENGTH)):
            Shape.parse(text)


@pytest.mark.parametrize(
    "piece",
    ["(", "[", "<", "'", "9", "a ", "a=", "%a", "%a:", "A(", "A(shape=", "Traced<", "array([", "Dimension("],
)
def test_long_runs_are_refused_with_a_short_message(piece):
    for prefix in ["", "Foo(", "f32[2]{"]:
        with pytest.raises(ShapeError) as refusal:
            Shape.parse(prefix + piece * (1_000_000 // len(piece)))
        assert len(str(refusal.value)) < 300


def mutate(rng, text, donors):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        donor = rng.choice(donors)
        at = rng.randint(0, len(donor))
        text = text[:start] + donor[at : at + rng.randrange(6)] + text[start + rng.randrange(3) :]
    return text


def test_mutated_text_is_read_or_refused():
    rng = random.Random(0)
    texts = [text for text, _ in READABLE + REFUSED]
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    for corpus in [texts, encoded] * 15_000:
        text = mutate(rng, rng.choice(corpus), corpus)
        try:
            shape = Shape.parse(text)
        except ShapeError:
            continue
        # Whatever was read, no extent may have been invented, split or reordered.
        numbers = iter(re.findall("[0-9]+", text if corpus is texts else text.decode("latin-1")))
        assert all(str(abs(extent)) in numbers for extent in shape if extent != -1), text


def outcome(read, text):
    try:
        return tuple(read(text))
    except ShapeError as error:
        return str(error)


def test_both_readers_agree_on_concrete_text():
    rng = random.Random(0)
    texts = [text.replace("§", "") for text, _ in READABLE + REFUSED]
    pieces = [*"0123 ,;()[]-+*?'\"\t\n×\u202f\u200b", "12", "224", "1.5", " None ", " null ", "2x3", "4 x 5"]
    shapes = refusals = 0
    for _ in range(20_000):
        nameless = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        for text in nameless, mutate(rng, rng.choice(texts), texts):
            expected = outcome(Shape.parse, text)
            may_have_name = re.search(
                r"[^\W\d]|#|\.\.\.", text if re.search("['\"]", text) else re.sub(" (None|null) ", "", text)
            )
            if isinstance(expected, tuple) or not (may_have_name or "is empty" in expected):
                assert outcome(parse_symbolic, text) == expected
                shapes += isinstance(expected, tuple)
                refusals += isinstance(expected, str)
    assert min(shapes, refusals) > 3000


@pytest.mark.parametrize(("marked", "cause"), REFUSED, ids=ascii)
def test_both_readers_give_the_same_refusal(marked, cause):
    text = marked.replace("§", "")
    if cause not in ("empty", "parse_symbolic") or not re.search(r"[^\W\d]|#|\.\.\.|^\W*$", text):
        assert outcome(parse_symbolic, text) == outcome(Shape.parse, text)
    else:
        assert outcome(parse_symbolic, text) != outcome(Shape.parse, text)


def test_it_agrees_with_python_on_mutated_literals():
    rng = random.Random(0)
    agreed = 0
    for _ in range(20_000):
        text = mutate(rng, "(12, -3, 0, 456)", ["(),[]- +0123456789"])
        try:
            shape = Shape.parse(text)
            expected = ast.literal_eval(text.strip())
        except (ShapeError, SyntaxError):
            continue
        assert list(shape) == np.ravel(expected).tolist(), text
        agreed += 1
    assert agreed > 1000
