"""The forms that users store: bytes, JSON, pickles and stable hashes. The fixed values must never change."""

import io
import json
import os
import pickle
import random
import struct
from pathlib import Path

import numpy as np
import pytest

from shapetools import Shape, ShapeError

MXNET = json.loads((Path(__file__).parent / "data" / "mxnet_shapes.json").read_text())
STRUCT_CODES = {np.dtype(code).name: code for code in "bhiqBHIQ"}


class Trickle(io.RawIOBase):
    """A file that moves at most three bytes a call, as a busy pipe may."""

    def __init__(self, data=b""):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 3))

    def write(self, data):
        return self.file.write(data[:3])


@pytest.mark.parametrize("case", MXNET["bytes"])
def test_mxnet_bytes(case):
    assert Shape(case["dims"]).to_bytes(case["dtype"]).hex() == case["hex"]
    assert list(Shape.from_bytes(bytes.fromhex(case["hex"]), case["dtype"])) == case["dims"]


@pytest.mark.parametrize("case", MXNET["text"])
def test_mxnet_text(case):
    assert list(Shape.parse(case["text"])) == case["dims"]


@pytest.mark.parametrize("case", MXNET["methods"])
def test_mxnet_methods(case):
    shape = Shape(case["dims"])
    ours = {"dims": list(shape), "hash": str(shape.stable_hash()), "str": format(shape, "mxnet")}
    if shape.is_known:
        ours |= {"Size": str(shape.size), "FlatTo2D": list(shape.flat_2d())}
    if shape.is_known and shape.ndim > 1:
        ours["FlatTo3D_axis1"] = list(shape.flat_3d(1))
    assert ours == case


def test_pinned_bytes_and_json():
    shape = Shape(258, -1)
    assert shape.to_bytes() == bytes.fromhex("02000000 0201000000000000 ffffffffffffffff")
    assert shape.to_bytes("int16") == bytes.fromhex("02000000 0201 ffff")
    assert (shape.to_json(), Shape(3).to_json(), Shape().to_json()) == ("[258, -1]", "[3]", "[]")


@pytest.mark.parametrize(
    ("protocol", "stored"),
    [
        (0, b"cshapetools\nShape\np0\n(I2\nI-1\ntp1\nRp2\n."),
        (2, b"\x80\x02cshapetools\nShape\nq\x00K\x02J\xff\xff\xff\xff\x86q\x01Rq\x02."),
    ],
)
def test_pinned_pickles(protocol, stored):
    assert pickle.dumps(Shape(2, -1), protocol) == stored
    assert repr(pickle.loads(stored)) == "Shape(2, -1)"


def test_stable_hash_follows_its_formula():
    rng = random.Random(0)
    for _ in range(300):
        extents = [rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64) for _ in range(rng.randrange(20))]
        state = len(extents)
        for extent in extents:
            state ^= (extent + 0x9E3779B9 + (state << 6) + (state >> 2)) % 2**64
        assert Shape(extents).stable_hash() == state


@pytest.mark.parametrize("dtype", STRUCT_CODES)
def test_each_width(dtype):
    rng = random.Random(0)
    lowest, highest = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    shapes = [
        Shape(rng.choice([lowest, highest, rng.randint(lowest, highest)]) for _ in range(n))
        for n in range(30)
    ]
    records = [struct.pack(f"<i{len(shape)}{STRUCT_CODES[dtype]}", len(shape), *shape) for shape in shapes]
    sink, source = Trickle(), Trickle(b"".join(records) + b"rest")
    for shape, record in zip(shapes, records, strict=True):
        assert shape.to_bytes(dtype) == shape.to_bytes(dtype=np.dtype(dtype)) == record
        assert Shape.from_bytes(record, dtype) == shape
        assert Shape.from_bytes(memoryview(b"?" + record)[1:], getattr(np, dtype)) == shape
        assert Shape.read(source, dtype) == shape
        shape.write(sink, dtype)
    assert sink.file.getvalue() == b"".join(records)
    assert source.file.read() == b"rest"

    for extent in [lowest - 1, highest + 1]:
        if -(2**63) <= extent < 2**63:
            file = io.BytesIO()
            with pytest.raises(ShapeError, match=f"{extent} of axis 1 does not fit in {dtype}"):
                Shape(1, extent).write(file, dtype)
            assert file.getvalue() == b""


@pytest.mark.parametrize("dtype", ["float32", ">i8", "bool", "nonsense", None, 8, "i4,,"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(ShapeError, match="little-endian integer"):
        Shape(2).to_bytes(dtype)


def test_damaged_records():
    record = Shape(range(10)).to_bytes()
    for length in range(len(record)):
        with pytest.raises(ShapeError, match="truncated"):
            Shape.from_bytes(record[:length])
        with pytest.raises(ShapeError, match="truncated"):
            Shape.read(io.BytesIO(record[:length]))
    with pytest.raises(ShapeError, match="trailing bytes"):
        Shape.from_bytes(record + b"\0")
    with pytest.raises(ShapeError, match=f"{2**63} of axis 0 does not fit in int64"):
        Shape.from_bytes(struct.pack("<iQ", 1, 2**63), "uint64")


@pytest.mark.parametrize("rank", [-1, -2, -(2**31), 65_537, 2**31 - 1])
def test_an_absurd_rank_is_refused_before_more_is_read(rank):
    file = io.BytesIO(struct.pack("<i", rank) + bytes(64))
    with pytest.raises(ShapeError, match=f"rank.* {rank}"):
        Shape.read(file)
    assert file.tell() == 4
    with pytest.raises(ShapeError, match=f"rank.* {rank}"):
        Shape.from_bytes(file.getvalue())


def test_a_pipe():
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as source, open(writing, "wb", buffering=0) as sink:
        Shape(2, 3).write(sink)
        assert Shape.read(source) == (2, 3)
        os.set_blocking(reading, False)
        os.set_blocking(writing, False)
        with pytest.raises(BlockingIOError):
            Shape.read(source)
        with pytest.raises(BlockingIOError):
            Shape(range(65_536)).write(sink)


def test_a_text_file_is_refused():
    with pytest.raises(TypeError, match="binary mode"):
        Shape.read(io.StringIO("(2, 3)"))


def test_json():
    for extents in [[], [3], [2**63 - 1, -(2**63)], list(range(11))]:
        assert Shape(extents).to_json() == json.dumps(extents)
        # MXNet writes a long shape one extent to a line.
        for text in [json.dumps(extents), "\ufeff" + json.dumps(extents, indent=2, separators=(", ", ":"))]:
            assert list(Shape.from_json(text)) == list(Shape.from_json(text.encode())) == extents
    assert Shape.from_json("[null, 28]") == (-1, 28)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "",
            "3",
            "null",
            '"(3, 4)"',
            "(3, 4)",
            "[3,]",
            "[3.0]",
            "[1e3]",
            "[NaN]",
            "[true]",
            '["3"]',
            "[[3]]",
        ],
        *["[03]", "[3] [4]", '{"a": 3}', f"[{2**63}]", b"[\xff]"],
        pytest.param("[" * 100_000, id="deep"),
        pytest.param(f"[{'9' * 100_000}]", id="long number"),
        pytest.param(str([1] * 65_537), id="high rank"),
    ],
)
def test_json_refusals(text):
    with pytest.raises(ShapeError):
        Shape.from_json(text)


def mutations(rng, data, alphabet):
    for _ in range(5000):
        start = rng.randint(0, len(data))
        yield (
            data[:start] + bytes(rng.choices(alphabet, k=rng.randrange(3))) + data[start + rng.randrange(3) :]
        )


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_mutated_records_are_read_or_refused(dtype):
    for record in mutations(random.Random(0), Shape(range(9)).to_bytes(dtype), range(256)):
        try:
            shape = Shape.read(io.BytesIO(record), dtype)
            assert record.startswith(shape.to_bytes(dtype))
            assert Shape.from_bytes(record, dtype).to_bytes(dtype) == record
        except ShapeError:
            with pytest.raises(ShapeError):
                Shape.from_bytes(record, dtype)


def test_mutated_json_is_read_or_refused():
    for text in mutations(random.Random(0), b"[12, -3, 0, 456]", b'[]{},."-e 0123456789\0\xff'):
        try:
            shape = Shape.from_json(text)
        except ShapeError:
            continue
        assert list(shape) == json.loads(text)
