"""`parse_symbolic` and `match_shapes`."""

import contextlib
import itertools
import pickle
import random

import pytest
import sympy

import shapetools as st
from shapetools import Broadcastable, ShapeError, Size, Variadic, match_shapes, parse_symbolic
from shapetools._inference.integer_patterns import match_integers
from shapetools._inference.matching import match_generally

b, h, w, n, s0, s1 = map(Size, ["b", "h", "w", "n", "s0", "s1"])

SPELLINGS = {
    "b, 3, 2*h, w": (b, 3, 2 * h, w),
    "\ufeff( b ,\xa03,\r\n)": (b, 3),
    "(n + 1)//2": ((n + 1) // 2,),
    "(n + 1)*(n − 1), ?, None, -1": (n * n - 1, -1, -1, -1),
    "b×3×h": (b, 3, h),
    "shape=(b, 3)": (b, 3),
    "s32": (Size("s32"),),
    "größe": (Size("größe"),),
    # ONNX
    "float[b,3,?]": (b, 3, -1),
    'float[unk__12,"n + 1"]': (Size("unk__12"), n + 1),
    "['b', 3, 'input.1_dim0', None]": (b, 3, Size("input.1_dim0"), -1),
    "['floor(h/2 - 1/2) + 1', 'ceiling(w/3)']": ((h + 1) // 2, w.ceildiv(3)),
    "%x[FLOAT, batchx3x?x224]": (Size("batch"), 3, -1, 224),
    "%x[FLOAT, 1xmaxx3]": (1, Size("max"), 3),
    'dim { dim_param: "b" }\ndim { dim_value: 3 } dim { }': (b, 3, -1),
    'float["batch size", "2*n"]': (Size.named("batch size"), 2 * n),
    '"batch size"': (Size.named("batch size"),),
    """['onnx::Gather_0', "it's", 'n + 1']""": (Size.named("onnx::Gather_0"), Size.named("it's"), n + 1),
    'name: "x" type { tensor_type { shape { dim { dim_param: "b" } dim { dim_value: 3 } } } }': (b, 3),
    # JAX
    "(b, 2*h, floordiv(w, 2), mod(w, 3), w^2)": (b, 2 * h, w // 2, w % 3, w * w),
    "ShapedArray(float32[b,max(h, 1)])": (b, Size("max(1, h)")),
    "ShapeDtypeStruct(shape=(b, mod(h, 2)), dtype=float32)": (b, h % 2),
    "ShapedArray(float32[b], weak_type=True)": (b,),
    "~float32[- w + 5]": (5 - w,),
    "b, _, ...": (b, -1, ...),
    # PyTorch
    "torch.Size([s0, (s1//2), s0**2])": (s0, s1 // 2, s0 * s0),
    "f32[2*s0 - 1, s1]": (2 * s0 - 1, s1),
    "f32[s0, 3][3, 1]cpu": (s0, 3),
    "FakeTensor(..., size=(s0, Mod(s1, 3)))": (s0, s1 % 3),
    "CeilToInt(IntTrueDiv(s0, 2)), Max(1, 4, s0)": (s0.ceildiv(2), Size("max(s0, 4)")),
    # jaxtyping
    "b 3 h w": (b, 3, h, w),
    "*batch h": (Variadic("batch"), h),
    "h *#batch w-1": (h, Variadic("batch", broadcasts=True), w - 1),
    "... #b _": (..., Broadcastable(b), -1),
    "rows=4 cols=n": (4, n),
    'Float[Array, "b h*w"]': (b, h * w),
    "": (),
    "b x n": (b, Size("x"), n),
    "n - 1 x 3": (n - 1, Size("x"), 3),
    "b x 3": (b, Size("x"), 3),
    "b x 3 x 4": (b, 3, 4),
    "1xbx3": (1, b, 3),
    "idx3": (Size("idx3"),),
    "b, 2*3": (b, 6),
    "b (h w)": (b, h * w),
    '"b";"3"': (b, 3),
    'x: "f32[s0, 3]"': (s0, 3),
    "[null, b]": (-1, b),
    "n - 1": (n - 1,),
    "n -1": (n, -1),
    "n -1, 2": (n - 1, 2),
    # Concrete
    "1x3x224x224": (1, 3, 224, 224),
    "tensor<?x3xf32>": (-1, 3),
    "[  1   3 224]": (1, 3, 224),
    "()": (),
}


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings(text):
    assert parse_symbolic(text) == SPELLINGS[text]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("b,,3", "position 2"),
        ("b, h w", "expected ','"),
        ("(h w)", "expected ','"),
        ("(b, 3]", "mismatched"),
        ("(b, 3) (4,)", "more than one shape"),
        ("(b) (4)", "more than one shape"),
        ("b, 2h", "needs '\\*'"),
        ("b, 1.5", "not an integer"),
        ("b, 024", "leading zero"),
        ("b, ３", "３"),
        ("n²", "n²"),
        ("n -h", "could subtract"),
        ("None", "unknown rank"),
        ("float[]", "unknown rank"),
        *[
            (text, "an x could separate")
            for text in ["Nx3x224", "Nx3", "BxCxHxW", "N x C x H x W", "in:Nx3x4"]
        ],
        ("b c # comment", "comment"),
        ("b c\nd e", "more than one shape"),
        ("b, 2 - 3", "negative"),
        ("n - n - 1", "negative"),
        ("[n -1]", "comma is missing"),
        ("b 3 x 4", "separator changes"),
        ("b, True", "boolean"),
        ('b, "2.5"', "not an integer"),
        ('b, "n//0"', "by zero"),
        pytest.param(",".join(["(a+b+c+d+e)**11"] * 6000), "limit", id="many items"),
        pytest.param("+".join(["(a+b+c+d+e)**11*0"] * 5000), "limit", id="many terms"),
        pytest.param("(a+b+c+d+e)**9" + "//1" * 30_000, "limit", id="many divisions"),
        ("%x[FLOAT, batchxseqx8]", "could separate"),
        ("n//0", "by zero"),
        ("b, 7/2", "remainder"),
        ("n**h", "exponent"),
        ("print(n)", "not a known function"),
        ("__import__('os').getpid()", "not a known function"),
        pytest.param("(" * 10_000 + "n" + ")" * 10_000, "limit", id="deep"),
        pytest.param("n" + "**1" * 10_000, "limit", id="tower"),
        pytest.param("n," * 100_000, "limit", id="long"),
        pytest.param("n+" + "9" * 5000, "limit", id="digits"),
        ("((9**64)**64)**64 + n", "limit"),
        ("(a+b+c+d+e+f)**60", "limit"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(ShapeError, match=cause):
        parse_symbolic(text)


def test_mutated_text_is_read_or_refused():
    rng = random.Random(0)
    read = 0
    for _ in range(4000):
        characters = list(rng.choice(list(SPELLINGS)))
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(characters))
            characters[at : at + rng.randint(0, 2)] = rng.choice(["", *"()[]*#,'\"-/%^ x0n.=…"])
        with contextlib.suppress(ShapeError):
            read += isinstance(parse_symbolic("".join(characters)), tuple)
    assert 0 < read < 4000


def test_any_name_prints_and_pickles():
    rng = random.Random(0)
    names = ["batch size", "n + 1", "n//2", "2, 3", "3", "", "None", "null", "_", "float", "Nx3", "x", "True"]
    letters = "ab1 \"'\\()[],#−“\n\0é\ud800\udc00😀"
    for name in names + ["".join(rng.choices(letters, k=rng.randint(1, 6))) for _ in range(500)]:
        symbol = Size.named(name)
        assert symbol.names == {name}
        for size in symbol, (3 * symbol + n) // 2:
            assert Size(str(size)) == pickle.loads(pickle.dumps(size)) == size
            assert parse_symbolic(str(size)) == parse_symbolic(f"[{size}]") == (size,)
        assert (symbol + 1).evaluate({name: 4}) == (symbol + 1).substitute({symbol: 4}) == 5
        assert match_shapes(([symbol], (4,))) == {name: 4}
    assert Size.named("n") == n
    assert Size.named("n//2") != n // 2


def test_what_sympy_prints_has_its_value():
    x, y = sympy.symbols("h w", integer=True)
    for expression in [(x - 3) // 2 + 1, sympy.ceiling(x / 3 + y / 2), (x * y) % 5, sympy.Min(x, 2 * y) ** 2]:
        (size,) = parse_symbolic(f"({expression},)")
        for at_x, at_y in itertools.product(range(7), repeat=2):
            assert size.evaluate(h=at_x, w=at_y) == expression.subs({x: at_x, y: at_y})


def test_matching_solves_in_any_order():
    pairs = [("b n+k", (8, 9)), ("2*k b*d", (6, 40)), ("n//4 e**2", (1, 49)), ("... d", (2, 3, 5))]
    for ordered in itertools.permutations(pairs):
        assert match_shapes(*ordered) == {"b": 8, "n": 6, "k": 3, "d": 5, "e": 7}


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([("*batch c", (2, 3, 4)), ("*batch", [2, 3])], {"batch": (2, 3), "c": 4}),
        ([("*batch c", (4,))], {"batch": (), "c": 4}),
        ([("*#batch", (3, 1)), ("*#batch", (2, 1, 5))], {"batch": (2, 3, 5)}),
        ([("#b", (1,)), ("#b _", (7, 9))], {"b": 7}),
        ([("#b", (1,))], {"b": 1}),
        ([("b 2*k", (None, -1)), ("b", st.Shape(3))], {"b": 3, "k": -1}),
        ([("n+1 2*h", (n, 4 * w))], {"n": n - 1, "h": 2 * w}),
        ([("b", (n,)), ("b", (5,))], {"b": 5}),
        ([((n / 2, 3, ...), (4, 3))], {"n": 8}),
        ([("n", (0,))], {"n": 0}),
        ([("b (h d)", (2, 12)), ("(d 2)", (8,))], {"b": 2, "h": 3, "d": 4}),
        ([("(h d) (h h) () (d _)", (6, 4, 1, 5))], {"h": 2, "d": 3}),
        ([("(n) (n -1) (n + 1)//2", (5, 4, 3)), ("(a, b)", (1, 2)), ("()", ())], {"n": 5, "a": 1, "b": 2}),
        ([("_a _a *_rest", (1, 2, 3))], {}),
        ([("rows=4", (4,)), ("2*3", (6,)), ("float", (7,)), ("[...]", (1, 2))], {"float": 7}),
        ([("3 x1 dims=2", (3, 5, 2)), ("224 x 224", (224, 224))], {"x1": 5}),
        (
            [("*a *b ... c", (1, 2, 3, 4, 5)), ("*b *a", (2, 3, 1)), ("*a", (1,))],
            {"a": (1,), "b": (2, 3), "c": 5},
        ),
        ([("a+b a-b", (7, 1))], {"a": 4, "b": 3}),
    ],
)
def test_matching(pairs, expected):
    assert match_shapes(*pairs) == expected


def test_the_compiled_route_agrees_with_the_general_one():
    rng, answered = random.Random(0), 0
    items = [
        "a",
        "b",
        "c",
        "a",
        "b",
        "2",
        "0",
        "_",
        "(a b)",
        "2*c-2",
        "a-b+1",
        "#a",
        "(a b c)",
        "a*a",
        "...",
        "*v",
        "*a",
    ]
    for _ in range(4000):
        patterns = [rng.choices(items, k=rng.randint(0, 3)) for _ in range(rng.randint(1, 2))]
        shapes = [tuple(rng.choices([0, 1, 2, 2, 2, 4], k=len(x) + (rng.random() < 0.2))) for x in patterns]
        pairs, known = tuple(zip(map(" ".join, patterns), shapes, strict=True)), rng.choice([{}, {"b": 2}])
        if (found := match_integers(pairs, known)) is not None:
            assert repr(found) == repr(match_generally("match_shapes", pairs, known)), pairs
            answered += 1
    assert answered > 500


def test_matching_with_given_values():
    assert match_shapes(("*a *b", (1, 2, 3)), a=(1,)) == {"a": (1,), "b": (2, 3)}
    with pytest.raises(ShapeError, match="axis 0 of the keyword a has extent 2"):
        match_shapes(("*a ...", (1, 2, 3)), a=[2])
    assert match_shapes(("b h*d", (2, 24)), h=8) == {"b": 2, "h": 8, "d": 3}
    with pytest.raises(ShapeError, match="h = 5 from the keyword h"):
        match_shapes(("b h*d", (2, 24)), h=5)


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (
            [("b d", (2, 4)), ("d", (5,))],
            "axis 0 of operand 1 has extent 5 .* d = 4 from axis 1 of operand 0",
        ),
        ([("2*k", (7,))], "should be 2\\*k, but no size k"),
        ([("n+5", (3,))], "no size n"),
        ([("n*n", (8,))], "no size n"),
        ([("3", (4,))], "has extent 4 and should be 3$"),
        ([("a*b", (6,))], "does not decide a and b"),
        ([("n//2", (6,))], "does not decide n"),
        ([("b b", (h, w))], "b = h"),
        ([("a b", (1,))], "needs 2"),
        ([("... *b", (1,))], "more than one"),
        ([("*b", (2, 3)), ("*b", (2,))], r"\(2, 3\) in operand 0, but \(2,\) in operand 1"),
        ([("*b", (2, 3)), ("*b", (2, 1))], "axis 1 of operand 1 has extent 1"),
        ([("*b b", (2, 3))], "both"),
        ([("b 3 h w", (2, 4, 8, 8))], "^match_shapes: axis 1 of operand 0 has extent 4 and should be 3$"),
        ([("*a *b", (1,)), ("*a", (1, 2))], "needs at least 2"),
        ([("n//2 n", (2, 9))], "should be n//2, but that is 4, with n = 9"),
        ([("a//b a b", (2, 9, 0))], "has no value"),
        ([("(... a)", (2,))], "not known"),
    ],
)
def test_matching_explains_conflicts(pairs, cause):
    with pytest.raises(ShapeError, match=cause):
        match_shapes(*pairs)
