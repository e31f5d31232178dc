"""`shapetools.interop.torch` under PyTorch's transforms and tracers, against `torch.einsum` under them."""

import io
from functools import partial
from itertools import product

import pytest

pytest.importorskip("torch")

import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from shapetools.interop.torch import einsum
from tests.test_gradients import CASES
from tests.test_torch import leaves, seed  # noqa: F401

OPERATORS = torch.ops.shapetools
both_fields = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])


def quartic(function, x):
    """Real and scalar, with terms outside the einsum, so that a dropped derivative is no error."""
    z = torch.complex(x, x.flip(0) * 2)
    inner = function("ij,jk,k->ik", z, z.conj(), z[0])
    return function("ij,ij->", inner.real + inner.imag, x) + x.sin().sum()


def values(*shapes, dtype=torch.float64):
    return [leaf.detach() for leaf in leaves(*shapes, dtype=dtype)]


def along_ones(function):
    return lambda x: func.jvp(function, (x,), (torch.ones_like(x),))[1]


def summed_gradient(function):
    return func.grad(lambda x: function(x).square().sum())


def over_a_batch(function):
    return lambda x: func.vmap(function, in_dims=1)(torch.stack([x, x * 2, -x], dim=1))


TRANSFORMS = [summed_gradient, along_ones, over_a_batch, func.functionalize]


def test_a_forward_mode_tangent():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.tensor([1.0, 2, 3]), torch.ones(3))
        assert forward_ad.unpack_dual(einsum("i,i->", x, x) + x.sum()).tangent == 15


@pytest.mark.parametrize("outer", TRANSFORMS)
def test_every_composition_of_up_to_three_transforms(outer):
    def program(function, x):
        return function("ij,jk,k->ik", x, x.sin(), x[0]) + x

    (x,) = values((2, 2))
    for inner in [*product(TRANSFORMS, repeat=2), *product(TRANSFORMS), ()]:
        if (*inner, outer).count(func.functionalize) > 1:  # PyTorch cannot nest it
            continue
        ours, theirs = partial(program, einsum), partial(program, torch.einsum)
        for transform in (*inner, outer):
            ours, theirs = transform(ours), transform(theirs)
        assert_close(ours(x), theirs(x), msg=lambda message, inner=inner: f"{inner}: {message}")


@pytest.mark.parametrize(("outer", "inner"), list(product([func.jacrev, func.jacfwd], repeat=2)))
def test_hessians_through_complex_numbers(outer, inner):
    (x,) = values((2, 2))
    assert_close(outer(inner(partial(quartic, einsum)))(x), func.hessian(partial(quartic, torch.einsum))(x))


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorised_hessians_of_torch_autograd(strategy):
    def program(function, x):
        return function("ij,jk,ki->", x, x.sin(), x)

    hessian = partial(torch.autograd.functional.hessian, inputs=values((2, 2))[0])
    got = hessian(partial(program, einsum), vectorize=True, outer_jacobian_strategy=strategy)
    assert_close(got, hessian(partial(program, torch.einsum)))


def test_no_grad_inside_a_transform_and_a_pullback_that_outlives_one():
    def program(function, x):
        with torch.no_grad():
            constant = function("ij,jk", x, x)
        return function("ij,ij,ij", constant, x, x)

    (x,) = values((2, 2))
    ours, theirs = (func.vjp(func.grad(partial(program, f)), x)[1] for f in (einsum, torch.einsum))
    assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(("subscripts", "shapes"), CASES)
def test_vmap_of_results_and_gradients_over_any_axes(subscripts, shapes, rng):
    def with_gradients(function, *operands):
        result, pullback = func.vjp(partial(function, subscripts), *operands)
        return result, pullback(result.cos()), pullback(torch.ones(result.shape, dtype=result.dtype))

    for size in 1, 3:
        axes = [int(rng.integers(len(shape) + 1)) if rng.random() < 0.5 else None for shape in shapes]
        axes[rng.integers(len(axes))] = 0
        stored = [
            shape if axis is None else (*shape[:axis], size, *shape[axis:])
            for shape, axis in zip(shapes, axes, strict=True)
        ]
        operands = values(*stored, dtype=torch.complex128)
        ours, theirs = (func.vmap(partial(with_gradients, f), tuple(axes)) for f in (einsum, torch.einsum))
        assert_close(ours(*operands), theirs(*operands))


class Model(torch.nn.Module):
    def __init__(self, function=einsum):
        super().__init__()
        self.function = function

    def forward(self, x, w):
        hidden = self.function("bi,ij,jk->kb", x, w, w.T).tanh()
        hidden = self.function(hidden, [0, ...], w, [0, 2], [..., 2])
        return self.function("bj,bj->b", [hidden, self.function(hidden, [1, 0]).T])


def exported(model, *inputs, strict):
    batch = torch.export.Dim("batch")
    return torch.export.export(model, inputs, dynamic_shapes=[{0: batch}, None], strict=strict)


def saved_and_loaded(library, program):
    file = io.BytesIO()
    library.save(program, file)
    return library.load(io.BytesIO(file.getvalue()))


TRACERS = {
    "make_fx": lambda model, *inputs: make_fx(model)(*inputs),
    "make_fx symbolic": lambda model, *inputs: make_fx(model, tracing_mode="symbolic")(*inputs),
    "symbolic_trace": lambda model, *inputs: torch.fx.symbolic_trace(model),
    "jit.trace": lambda model, *inputs: saved_and_loaded(torch.jit, torch.jit.trace(model, inputs)),
    "export": lambda *call: saved_and_loaded(torch.export, exported(*call, strict=False)).module(),
    "export strict": lambda *call: exported(*call, strict=True).run_decompositions().module(),
}


def assert_same_values_and_gradients(ours, theirs, inputs):
    got, expected = ours(*inputs), theirs(*inputs)
    assert_close(got, expected)
    upstream = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(result, inputs, upstream) for result in (got, expected)))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated", "ignore:.*LeafSpec")
@pytest.mark.parametrize("tracer", TRACERS)
@both_fields
def test_a_traced_program_on_other_inputs(tracer, dtype):
    traced = TRACERS[tracer](Model(), *values((5, 3), (3, 3), dtype=dtype))
    assert traced.code.count("shapetools.einsum") == 4
    assert_same_values_and_gradients(traced, Model(torch.einsum), leaves((7, 3), (3, 3), dtype=dtype))


def test_a_traced_gradient_can_be_transformed_again():
    x, other = values((2, 2), (2, 2))
    traced = make_fx(func.functionalize(func.grad(partial(quartic, einsum))))(x)
    assert "shapetools.einsum_backward" in traced.code
    assert_close(func.jacfwd(traced)(other), func.hessian(partial(quartic, torch.einsum))(other))


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.soak)])
@both_fields
def test_compiled_whole_for_any_extents(backend, dtype):
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend=backend)
    assert_same_values_and_gradients(compiled, Model(torch.einsum), leaves((5, 3), (3, 3), dtype=dtype))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_values_and_gradients(compiled, Model(torch.einsum), leaves((7, 4), (4, 4), dtype=dtype))


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("transform", [*TRANSFORMS[:3], func.hessian])
def test_a_compiled_transform(transform):
    def program(function, x):
        return function("ij,jk,ki->", x, x.sin(), x) + x.sum()

    (x,) = values((2, 2))
    compiled = torch.compile(transform(partial(program, einsum)), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), transform(partial(program, torch.einsum))(x))


@pytest.mark.usefixtures("fresh_compiler")
def test_a_backward_pass_that_starts_inside_compiled_code():
    (x,) = leaves((2, 2))
    loss = quartic(einsum, x)
    torch.compile(lambda: loss.backward(), backend="aot_eager")()
    assert_close(x.grad, func.grad(partial(quartic, torch.einsum))(x))


@pytest.mark.parametrize(
    ("subscripts", "shapes", "dtype"),
    [
        ("...ij,...jk,k->...ki", [(2, 3, 4), (1, 4, 5), (5,)], torch.float32),
        ("iji->ij", [(3, 2, 3)], torch.float64),
        ("ij,ij->", [(2, 3), (2, 3)], torch.bfloat16),
        ("ij,jk", [(2, 0), (0, 3)], torch.float32),
    ],
)
def test_opcheck(subscripts, shapes, dtype):
    operands = [
        x.detach().transpose(0, -1).contiguous().transpose(0, -1) for x in leaves(*shapes, dtype=dtype)
    ]
    upstream = einsum(subscripts, *operands).requires_grad_()
    operands = [operand.requires_grad_() for operand in operands]
    needs = [index != 1 for index in range(len(operands))]
    torch.library.opcheck(OPERATORS.einsum, (subscripts, operands))
    torch.library.opcheck(OPERATORS.einsum_backward, (subscripts, upstream, operands, needs))


@pytest.mark.parametrize("low", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        *[case for case in CASES if len(case[1]) <= 2],
        ("ij,jk->ik", [(2, 1), (1, 3)]),
        ("ij,jk,kl->il", [(2, 3), (3, 2), (2, 3)]),
        ("ij,jk,ik->ik", [(3, 3)] * 3),
    ],
)
def test_autocast(subscripts, shapes, low):
    for dtype in torch.float32, torch.float64, low:
        operands = [torch.randint(-1, 2, shape).to(dtype).requires_grad_() for shape in shapes]
        with torch.autocast("cpu", low):
            got, expected = einsum(subscripts, *operands), torch.einsum(subscripts, *operands)
        assert_close(got, expected)
        assert_close(*(torch.autograd.grad(result.sum(), operands) for result in (got, expected)))


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize(
    "transform", [*TRANSFORMS, partial(torch.compile, fullgraph=True, backend="aot_eager")]
)
def test_autocast_under_a_transform(transform):
    def program(function, x):
        with torch.autocast("cpu"):
            return function("ij,kj->ik", x, x.bfloat16())

    x = torch.tensor([[1.001, 2.0], [0.0, -1.0]])
    got, expected = (transform(partial(program, function))(x) for function in (einsum, torch.einsum))
    assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated", "ignore::torch.jit.TracerWarning")
def test_autocast_is_traced():
    x = torch.tensor([[1.001, 2.0], [0.0, -1.0]])
    with torch.autocast("cpu"):
        traced = torch.jit.trace(lambda x: einsum("ij,jk", x, x), x, check_trace=False)
        expected = torch.einsum("ij,jk", -x, -x)
    assert_close(traced(-x), expected, rtol=0, atol=0)
