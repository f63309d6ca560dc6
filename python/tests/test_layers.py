"""Attention in blocks, ragged dots, quantised weights, and weights that stay packed."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

MIB = 2**20


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def temporaries(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def assert_close(actual, expected, tolerance=2e-5):
    for own, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        own, other = np.asarray(own, np.float64), np.asarray(other, np.float64)
        size = np.abs(other[np.isfinite(other)]).max(initial=0)
        np.testing.assert_allclose(own, other, rtol=0, atol=tolerance * size)


def positions(scores):
    return jnp.arange(scores.shape[-2])[:, None], jnp.arange(scores.shape[-1])


def causal(scores, fill=-jnp.inf):
    rows, columns = positions(scores)
    return jnp.where(rows >= columns, scores, fill)


def added(scores):
    return scores + (1 - jnp.tril(jnp.ones(scores.shape[-2:]))) * -1e9


def window(scores):
    rows, columns = positions(scores)
    return jnp.where(abs(rows - columns) <= 100, scores, -1e30)


def by_logsumexp(scores):
    return jnp.exp(scores - jax.nn.logsumexp(scores, -1, keepdims=True))


def attention(weigh, whole=False):
    """With `whole`, a barrier keeps the scores in memory, as the program is written."""

    def attend(q, k, v):
        scores = q @ k.swapaxes(-1, -2) / 4
        return weigh(lax.optimization_barrier(scores) if whole else scores) @ v

    return attend


def gradient(function):
    return jax.grad(lambda *own: jnp.sin(function(*own)).sum(), (0, 1, 2))


WEIGHINGS = {
    "plain": jax.nn.softmax,
    "causal": lambda s: jax.nn.softmax(causal(s)),
    "added": lambda s: jax.nn.softmax(added(s)),
    "window": lambda s: jax.nn.softmax(window(s)),
    "capped": lambda s: by_logsumexp(causal(30 * jnp.tanh(s / 30), -1e4)),
    "merged heads": lambda s: jax.nn.softmax(causal(s.reshape(2, 1, -1, 1100))).reshape(s.shape),
    "no softmax": lambda s: causal(jnp.maximum(s, 0) ** 2, 0) / 100,
}


@pytest.mark.parametrize("form", [lambda function: function, gradient], ids=["forward", "gradient"])
@pytest.mark.parametrize("name", WEIGHINGS)
def test_attention_keeps_no_whole_scores(name, form):
    arguments = [normal(seed, 2, 1100, 16) for seed in range(3)]
    blocked, whole = (form(attention(WEIGHINGS[name], whole)) for whole in (False, True))
    assert_close(jax.jit(blocked)(*arguments), jax.jit(whole)(*arguments))
    assert temporaries(blocked, *arguments) < 8 * MIB < temporaries(whole, *arguments)


def test_attention_agrees_with_numpy():
    q, k, v = normal(0, 1, 1030, 4, 16), normal(1, 1, 1030, 2, 16), normal(2, 1, 1030, 2, 16)
    attend = jax.jit(
        lambda *own: jax.nn.dot_product_attention(*own, is_causal=True, local_window_size=(300, 0))
    )
    scores = np.einsum("bthd,bshd->bhts", q, k.repeat(2, 2), dtype=np.float64) / 4
    behind = np.arange(1030)[:, None] - np.arange(1030)
    weights = np.exp(scores) * ((behind >= 0) & (behind <= 300))
    weights /= weights.sum(-1, keepdims=True)
    assert_close(attend(q, k, v), np.einsum("bhts,bshd->bthd", weights, v.repeat(2, 2)))


def test_shared_keys_sum_their_gradients():
    arguments = normal(0, 3, 2, 500, 16), normal(1, 3, 1, 700, 16), normal(2, 1, 1, 700, 24)
    blocked, whole = (gradient(attention(jax.nn.softmax, whole)) for whole in (False, True))
    assert_close(jax.jit(blocked)(*arguments), jax.jit(whole)(*arguments))


@pytest.mark.parametrize("name", ["causal", "added", "window", "capped"])
def test_a_mask_spares_its_blocks(name, tmp_path, command):
    text = jax.jit(attention(WEIGHINGS[name])).lower(*[normal(0, 2, 1100, 16)] * 3).as_text()
    command(text, "--dump", tmp_path)
    listing = next(tmp_path.glob("*optimised.hlo")).read_text()
    widths = [int(width) for width in re.findall(r"f32\[(\d+),\d+\] exponential", listing)]
    assert min(widths) < 1100 / 3


@pytest.mark.parametrize("form", [lambda function: function, gradient], ids=["forward", "gradient"])
@pytest.mark.parametrize("fault", ["masked NaN", "scores below the mask", "huge keys"])
def test_masked_blocks_count_when_they_matter(fault, form):
    q, k, v = (normal(seed, 2, 1100, 16) for seed in range(3))
    if fault == "masked NaN":
        v[0, -1, 3] = np.nan
    elif fault == "scores below the mask":
        q[1, 5], k[1, :6] = 300, -300
    else:
        k[0, 900:] *= 1e4

    def weigh(scores):
        return jax.nn.softmax(added(scores) if fault == "huge keys" else causal(scores, -1e4))

    blocked, whole = (jax.jit(form(attention(weigh, whole))) for whole in (False, True))
    assert_close(blocked(q, k, v), whole(q, k, v), 1e-3)


@pytest.mark.parametrize("order", [np.arange(1100), np.arange(1100)[::-1], np.arange(1100) % 400])
def test_positions_may_be_any_data(order):
    def attend(whole, rows, columns, *own):
        def weigh(scores):
            return jax.nn.softmax(jnp.where(rows[:, None] >= columns, scores, -1e30))

        return attention(weigh, whole)(*own)

    arguments = order, order, *(normal(seed, 2, 1100, 16) for seed in range(3))
    assert_close(*(jax.jit(attend, static_argnums=0)(whole, *arguments) for whole in (False, True)))


@pytest.mark.parametrize("sizes", [[10, 0, 77, 1, 12], [0, 0, 0, 0, 100], [3, 4, 0, 5, 0]])
def test_a_ragged_dot_does_each_groups_rows(sizes):
    x, w, dy = normal(0, 100, 24), normal(1, 5, 24, 40), normal(2, 100, 40)
    member = np.zeros((100, 5))
    member[np.arange(sum(sizes)), np.repeat(np.arange(5), sizes)] = 1

    @jax.jit
    def both(x, w, sizes):
        y, back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, *back(dy)

    expected = [
        np.einsum("mg,mk,gkn->mn", member, x, w),
        np.einsum("mg,mn,gkn->mk", member, dy, w),
        np.einsum("mg,mk,mn->gkn", member, x, dy),
    ]
    assert_close(both(x, w, np.int32(sizes)), expected)
    # The weights of a group without rows are never read.
    w[sizes.index(0)] = np.nan
    assert_close(both(x, w, np.int32(sizes)), expected)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("rows", [1, 5, 40])
def test_every_4_bit_code_is_decoded(rows, dtype):
    def linear(x, packed, scales):
        codes = jnp.stack([packed & 15, packed >> 4], -1).reshape(384, -1, 32)
        weights = ((codes.astype(dtype) - 8) * scales).reshape(384, 512)
        return jnp.matmul(x, weights.T, preferred_element_type=jnp.float32)

    x, scales = normal(0, rows, 512).astype(dtype), normal(1, 384, 16, 1).astype(dtype)
    packed = np.random.default_rng(2).integers(0, 256, (384, 256), np.uint8)
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(384, -1, 32)
    weights = ((codes - 8.0) * np.float64(scales)).astype(dtype).reshape(384, 512)
    assert_close(jax.jit(linear)(x, packed, scales), np.float64(x) @ np.float64(weights).T)


def test_packed_weights_follow_their_arrays(python):
    code = """
import resource, jax, jax.numpy as jnp, numpy as np
product, x = jax.jit(jnp.matmul), jnp.ones((32, 1024))
def check(w, value):
    for _ in range(2):
        assert (np.asarray(product(x, w)) == 1024 * value).all(), value

w = jnp.ones((1024, 1024))
check(w, 1)
address = w.unsafe_buffer_pointer()
w = jax.jit(lambda w: w + 1, donate_argnums=0)(w)
assert w.unsafe_buffer_pointer() == address
check(w, 2)

room = np.ones(2**20 + 16, np.float32)
own = room[-room.ctypes.data % 64 // 4 :][: 2**20].reshape(1024, 1024)
w = jax.device_put(own)
assert w.unsafe_buffer_pointer() == own.ctypes.data
check(w, 1)
own[:] = 3
check(w, 3)

before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for value in range(40):
    check(jnp.full((1024, 1024), value, jnp.float32), value)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    # Forty copies that were never freed would take 160 MiB.
    assert int(python(code, HLOX_KEEP_PACKED="1")) < 80
