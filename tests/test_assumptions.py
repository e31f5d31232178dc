"""`assumptions`: what is recorded, how later rules use it, and where it ends."""

import asyncio
import contextvars
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import shapetools as st
from shapetools import ShapeError, Size

n, m, k = map(Size, "nmk")


def meet(left, right):
    return st.stack_shape([(left,), (right,)])[1]


def equalities(assumed):
    return [(each.left, each.right) for each in assumed]


@pytest.mark.parametrize(
    ("call", "result", "equality"),
    [
        (lambda: st.broadcast_shapes((n, m), (m, 1)), (n, n), (n, m)),
        (lambda: st.broadcast_shapes((n, n), (5, 1)), (5, 5), (n, 5)),
        (lambda: st.matmul_shape((n, n + 1), (m, m)), (n, n + 1), (n + 1, m)),
        (lambda: st.matmul_shape((n, 2, n), (5, 1, 3)), (5, 2, 3), (n, 1)),
        (lambda: st.einsum_shape("ii,j->j", (n, m), (m,)), (n,), (n, m)),
        (lambda: st.concat_shape([(n, 4 * n), (m, 4 * m)]), (2 * n, 4 * n), (4 * n, 4 * m)),
        (lambda: st.tensordot_shape((2 * n,), (6, n), 1), (3,), (2 * n, 6)),
        (lambda: st.conv_shape((1, n, n), (8, 3, 3)), (1, 8, 1), (n, 3)),
        (lambda: st.reshape_shape((k, n), (k, 2, m)), (k, 2, m), (n, 2 * m)),
        (lambda: st.squeeze_shape((n, n), 0), (1,), (n, 1)),
        (lambda: st.match_shapes(("a a b", (n, m, m))), {"a": n, "b": n}, (n, m)),
        (lambda: st.elementwise_shape(st.NamedShape(A=n), st.NamedShape(A=m)).shape, (n,), (n, m)),
        (lambda: st.eval_shape(lambda x, y: y + x[:512], (n,), (n,)), (n,), (n, Size.min(n, 512))),
    ],
)
def test_each_rule_records_what_it_needs(call, result, equality):
    with st.assumptions() as assumed:
        assert call() == call() == result
    assert equalities(assumed) == [equality]


def test_a_symbol_is_never_taken_for_a_broadcast_one():
    assert st.broadcast_shapes((3 * n + 1,), (5,)) == (5,)
    with st.assumptions() as assumed:
        assert st.broadcast_shapes((n, 1, None), (1, m, k)) == (n, m, k)
        with pytest.raises(ShapeError):
            st.broadcast_shapes((3 * n + 1,), (5,))
    assert not assumed


def test_an_equality_that_cannot_be_solved_is_still_used():
    clipped = Size.min(n, 512)
    with st.assumptions() as assumed:
        assert meet(clipped, n) == n
        assert st.reshape_shape((k, clipped, 12), -1) == (12 * k * n,)
        meet(m * k, 12)
        meet(k, 4)
        assert st.broadcast_shapes((m,)) == (3,)
    assert (assumed.hold(n=12, m=3, k=4), assumed.hold({n: 513})) == (True, False)
    with pytest.raises(ShapeError, match="without a value for k, m"):
        assumed.hold(n=12)
    assert list(pickle.loads(pickle.dumps(assumed))) == list(assumed)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ([(n, 5)], (n, 7)),
        ([(n, m), (m, 5)], (2 * m, 7)),
        ([(n, m + 1)], (n, m)),
        ([(n, Size.min(n, 512))], (n, 600)),
        ([(n // 2, 3)], (n // 2, 4)),
        ([(n * m, 6)], (n, 4)),
        ([(n, m - 5)], (m, 3)),
    ],
)
def test_a_contradiction_names_both_sides(earlier, later):
    with st.assumptions() as assumed:
        meet(k, 9)
        for pair in earlier:
            meet(*pair)
        with pytest.raises(ShapeError, match=r"^matmul_shape: .*operand 0.*operand 1.*, given ") as error:
            st.matmul_shape(later[:1], later[1:])
    unrelated, *causes = assumed
    assert len(causes) == len(earlier)
    assert all(str(cause) in str(error.value) for cause in causes)
    assert str(unrelated) not in str(error.value)


def test_a_rule_that_fails_assumes_nothing():
    with st.assumptions() as assumed:
        with pytest.raises(ShapeError):
            st.broadcast_shapes((n, 3), (m, 4))
        assert st.broadcast_shapes((n, m)) == (n, m)
    assert not assumed


def test_outside_a_block_the_error_points_to_one_only_if_that_would_help():
    for call in (
        lambda: meet(n, m),
        lambda: st.reshape_shape((n,), (m,)),
        lambda: st.match_shapes(("a a", "n m")),
    ):
        with pytest.raises(ShapeError, match=r"st\.assumptions\(\)"):
            call()
    for pair in (n, n + 1), (Size.min(n, 512), 600):
        with pytest.raises(ShapeError) as error:
            meet(*pair)
        assert "assumptions" not in str(error.value)


def test_random_equalities_agree_with_hidden_sizes():
    rng = random.Random(0)
    forms = [lambda a, b: a, lambda a, b: a + b, lambda a, b: a * b, lambda a, b: 2 * a, lambda a, b: a // 2]
    forms += [Size.min, Size.max, lambda a, b: a % 3 + b]
    symbols = list(map(Size, "abcd"))
    for _ in range(300):
        hidden = {symbol: rng.randint(0, 6) for symbol in symbols}
        other = {symbol: rng.choice([value, value, value + 1]) for symbol, value in hidden.items()}
        pairs = []
        with st.assumptions() as assumed:
            for _ in range(rng.randint(1, 5)):
                sides = [rng.choice(forms)(*rng.sample(symbols, 2)) for _ in range(2)]
                low, high = sorted(sides, key=lambda side: side.evaluate(hidden))
                pairs.append((low + (high - low).evaluate(hidden), high))
                assert Size(meet(*pairs[-1])).evaluate(hidden) == high.evaluate(hidden)
        assert assumed.hold(hidden)
        assert assumed.hold(other) == all(
            left.evaluate(other) == right.evaluate(other) for left, right in pairs
        )


def test_an_inner_block_sees_the_outer_one_and_leaves_it_alone():
    with st.assumptions() as outer:
        meet(n, 5)
        with st.assumptions() as inner:
            assert meet(m, n) == 5
        assert meet(m, 6) == 6
    assert (equalities(outer), equalities(inner)) == ([(n, 5), (m, 6)], [(n, 5), (m, 5)])
    assert st.broadcast_shapes((n,)) == (n,)


def test_threads_and_tasks_have_their_own():
    barrier = threading.Barrier(4)

    def in_thread(extent):
        with st.assumptions():
            meet(n, extent)
            barrier.wait()
            return st.broadcast_shapes((n,))

    async def in_task(extent):
        with st.assumptions():
            meet(n, extent)
            await asyncio.sleep(0)
            return st.broadcast_shapes((n,))

    async def tasks():
        return await asyncio.gather(*map(in_task, range(4)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(in_thread, range(4))) == asyncio.run(tasks()) == [(0,), (1,), (2,), (3,)]


def test_threads_can_share_one():
    symbols = [Size(f"s{at}") for at in range(200)]
    with st.assumptions() as assumed, ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(contextvars.copy_context().run, meet, n, symbol) for symbol in symbols]:
            job.result()
        assert set(st.broadcast_shapes(symbols)) == {n}
    assert len(assumed) == 200
