"""Each operation of `Shape`, beside what one would write without it: `pytest benchmarks/test_shape.py`.

These take tens of nanoseconds, less than a call to a Python function, so each is timed in a loop of LOOPS.
A time shown in microseconds is therefore nanoseconds per operation.
"""

import io
import json
import math
import pickle
import struct
import timeit

import pytest

from shapetools import Shape

LOOPS = 1000

# Ours, and the plain Python for it where there is one. `s` is a Shape and `t` a tuple.
OPERATIONS = {
    "construct": ("Shape(items)", "tuple(items)"),
    "construct and hash": ("hash(Shape(items))", "hash(tuple(items))"),
    "hash": ("hash(s)", "hash(t)"),
    "equal": ("s == other_s", "t == other_t"),
    "equal to a tuple": ("s == other_t", "t == other_t"),
    "index": ("s[1]", "t[1]"),
    "slice": ("s[1:]", "t[1:]"),
    "iterate": ("[*s]", "[*t]"),
    "concatenate": ("s + (1,)", "t + (1,)"),
    "repeat": ("s * 2", "t * 2"),
    "size": ("s.size", "math.prod(t)"),
    "prod": ("s.prod(1, 3)", "math.prod(t[1:3])"),
    "flat_2d": ("s.flat_2d()", "math.prod(t[:-1]), t[-1]"),
    "flat_3d": ("s.flat_3d(1)", "t[0], t[1], math.prod(t[2:])"),
    "strides": ("s.strides(8)", None),
    "merge": ("s.merge(other_s)", None),
    "stable_hash": ("s.stable_hash()", None),
    "str": ("str(s)", "str(t)"),
    "format x": ("format(s, 'x')", "'x'.join(map(str, t))"),
    "parse": ("Shape.parse(text)", "tuple(map(int, text[1:-1].split(',')))"),
    "parse MLIR": ("Shape.parse(mlir)", None),
    "parse Keras": ("Shape.parse(keras)", None),
    "to_bytes": ("s.to_bytes()", "struct.pack(f'<i{len(t)}q', len(t), *t)"),
    "from_bytes": ("Shape.from_bytes(raw)", "struct.unpack_from(f'<{len(t)}q', raw, 4)"),
    "write": ("s.write(io.BytesIO())", None),
    "read": ("Shape.read(io.BytesIO(raw))", None),
    "to_json": ("s.to_json()", "json.dumps(t)"),
    "from_json": ("Shape.from_json(array)", "tuple(json.loads(array))"),
    "pickle": ("pickle.loads(pickle.dumps(s))", "pickle.loads(pickle.dumps(t))"),
}
CASES = [
    pytest.param(name, statement, id=f"{name}-{contender}")
    for name, statements in OPERATIONS.items()
    for contender, statement in zip(["Shape", "Python"], statements, strict=True)
    if statement
]


def namespace(rank: int) -> dict[str, object]:
    items = [32, 3, 300, 400, *[1] * (rank - 4)]
    shape = Shape(items)
    return {
        "Shape": Shape,
        "io": io,
        "json": json,
        "math": math,
        "pickle": pickle,
        "struct": struct,
        "items": items,
        "s": shape,
        "t": tuple(items),
        "other_s": Shape(items),
        "other_t": tuple(shape),
        "text": str(shape),
        "mlir": f"tensor<{shape:x}xf32>",
        "keras": f"<KerasTensor shape={shape}, dtype=float32, sparse=False, name=keras_tensor>",
        "raw": shape.to_bytes(),
        "array": shape.to_json(),
    }


# Rank 9 is the first that spills to the heap.
@pytest.mark.parametrize("rank", [4, 9, 64])
@pytest.mark.parametrize(("name", "statement"), CASES)
def test_operation(benchmark, name, statement, rank):
    benchmark.group = f"{name}, rank {rank}"
    timer = timeit.Timer(statement, globals=namespace(rank))
    benchmark.pedantic(timer.timeit, (LOOPS,), rounds=30, warmup_rounds=2)


@pytest.mark.parametrize("rank", [1024, 8192, 65_536])
def test_parsing_long_text(benchmark, rank):
    benchmark.group = "parse, one call"
    assert benchmark.pedantic(Shape.parse, ("x".join(["224"] * rank),), rounds=30).ndim == rank
