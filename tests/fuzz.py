"""Coverage-guided fuzzing of the parsers: `.ci/sanitize fuzz TARGET -max_total_time=120`.

A target takes any bytes. The parser must refuse them with ShapeError, or read something that can be checked.
"""

import ast
import contextlib
import io
import json
import re
import struct
import sys
from pathlib import Path

import numpy as np

import shapetools as st
from shapetools import Shape, ShapeError

CODES = {f"{sign}int{8 << k}": c for sign, cs in [("", "bhiq"), ("u", "BHIQ")] for k, c in enumerate(cs)}


def attempt(function, *arguments):
    with contextlib.suppress(ShapeError):
        return function(*arguments)


def subscripts(data):
    text = data.decode(errors="replace")
    operands = []
    for number, term in enumerate(re.split("->|→", text)[0].split(",")[:6]):
        rank = sum(map(str.isalpha, term)) + ("." in term or "…" in term) * ((len(data) + number) % 3)
        shape = [2] * rank if rank <= 3 else [1] * min(rank, 20)
        operands.append(np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape))
    if sum(operand.ndim for operand in operands) > 64:  # the result might not be an array
        return
    got = attempt(st.einsum, text, *operands)
    if got is not None:
        assert st.einsum_shape(text, *(operand.shape for operand in operands)) == got.shape
    try:
        expected = np.einsum(text, *operands)
    except ValueError:
        return
    if "\0" not in text:  # where NumPy stops reading
        assert got is not None
        assert np.array_equal(got, expected)


def shape_text(data):
    text = data.decode(errors="surrogateescape")
    shape = attempt(Shape.parse, data)
    from_text = attempt(Shape.parse, text)
    if text == data.decode(errors="replace"):  # otherwise the two are not the same text
        assert from_text == shape
    if shape is not None:
        for form in str(shape), repr(shape), f"{shape:x}", f"{shape:mxnet}":
            assert Shape.parse(form) == shape
        if re.fullmatch(r"\((-?\d+, ?)+(-?\d+)?\)", text, re.ASCII):
            assert shape == ast.literal_eval(text)
    if (shape := attempt(Shape.from_json, data)) is not None:
        assert shape == Shape(json.loads(text.lstrip("\ufeff")))


def symbolic_text(data):
    text = data.decode(errors="replace")
    for item in attempt(st.parse_symbolic, text) or ():
        if isinstance(item, st.Size):
            assert st.Size(str(item)) == item
    size = attempt(st.Size, text)
    # Python reads plain arithmetic too. Powers are left out, since it sets them no limit.
    if size is not None and re.fullmatch(r"([a-c\d ()+%-]|//|\*(?!\*))+", text, re.ASCII):
        values = {"a": 7, "b": 3, "c": 12}
        try:
            expected = eval(text, {}, values)
        except (NameError, SyntaxError, ZeroDivisionError):
            return
        assert attempt(size.evaluate, {name: values[name] for name in size.names}) in (expected, None)


def shape_bytes(data):
    for dtype, code in CODES.items():
        expected = None
        if len(data) >= 4:
            [rank] = struct.unpack_from("<i", data)
            if 0 <= rank <= 65_536 and (end := 4 + rank * struct.calcsize(code)) <= len(data):
                extents = struct.unpack_from(f"<{rank}{code}", data, 4)
                expected = extents if max(extents, default=0) < 2**63 else None
        assert attempt(Shape.read, io.BytesIO(data), dtype) == expected
        whole = attempt(Shape.from_bytes, data, dtype)
        assert whole == (expected if expected is not None and end == len(data) else None)
        assert whole is None or whole.to_bytes(dtype) == data


def strings_in(name):
    """The short string literals of a test module, which make a corpus of every spelling."""
    tree = ast.parse(Path(__file__).with_name(name).read_text("utf-8"))
    values = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    return [x.encode(errors="replace") for x in values if isinstance(x, str) and len(x) < 200]


SEEDS = {
    subscripts: strings_in("test_einsum.py"),
    shape_text: strings_in("test_shape_text.py") + strings_in("test_shape_formats.py"),
    symbolic_text: strings_in("test_symbolic_text.py"),
    shape_bytes: [Shape(range(rank)).to_bytes(dtype) for dtype in CODES for rank in (0, 2, 9)],
}


def main():
    import atheris

    targets = {target.__name__: target for target in SEEDS}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(f"choose a target: {', '.join(targets)}")
    target = targets[sys.argv[1]]
    corpus = Path("corpus", target.__name__)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]):
        (corpus / f"seed-{number}").write_bytes(seed)
    if target is symbolic_text:  # the one parser that is written in Python
        with atheris.instrument_imports(include=["shapetools"]):
            st.parse_symbolic("n")
    options = ["-max_len=400", "-timeout=10", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], str(corpus), *options], atheris.instrument_func(target))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
