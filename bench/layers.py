"""Times neural-network layers, forward and gradient, beside XLA:CPU, and compares their results.

    python layers.py [PATTERN...]

Both back ends live in one process and take turns. The best call of each counts.
"""

import argparse
import fnmatch
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

os.environ["JAX_PLATFORMS"] = "hlox"

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn
from jaxlib import xla_client

Layer = tuple[str, Callable[..., Any], list[np.ndarray]]

SECONDS_PER_TURN, TURNS, TURNS_IF_LOSING = 0.02, 2, 6
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.2}

rng = np.random.default_rng(0)


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return rng.standard_normal(shape, np.float32).astype(dtype)


def weight(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return (normal(*shape) * np.prod(shape[:-1]) ** -0.5).astype(dtype)


def integers(low: int, end: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
    return rng.integers(low, end, shape).astype(dtype)


def dense() -> Iterator[Layer]:
    sizes = [(1, 1024, 4096), (4, 2048, 2048), (16, 768, 3072), (24, 1024, 1000), (64, 512, 512)]
    sizes += [(197, 384, 1152), (4096, 64, 10), (8192, 128, 2), (32, 8192, 32), (2000, 3, 256)]
    for m, k, n in sizes:
        for dtype in (np.float32, jnp.bfloat16):
            name, x = f"{m}x{k}x{n} {jnp.dtype(dtype)}", normal(m, k, dtype=dtype)
            w = weight(k, n, dtype=dtype)
            yield f"dense {name}", lambda x, w: nn.gelu(x @ w), [x, w]
            yield f"linear {name}", lambda x, w: x @ w.T, [x, w.T.copy()]
    x, up, gate = normal(128, 512), weight(512, 1408), weight(512, 1408)
    yield "swiglu", lambda x, u, g, d: (nn.silu(x @ g) * (x @ u)) @ d, [x, up, gate, up.T.copy()]
    yield "lora", lambda x, w, a, b: x @ w + x @ a @ b, [x, up, weight(512, 8), weight(8, 1408)]
    yield "weight norm", lambda x, w: x @ (w / jnp.linalg.norm(w, axis=0)), [x, up]
    small = [normal(32, 16, 512), normal(16, 32, 512)]
    yield "batch last", partial(jnp.einsum, "ikb,kjb->ijb"), small
    yield "many small", jnp.matmul, [normal(512, 16, 24), normal(512, 24, 16)]
    for tokens, experts in [(8, 32), (1024, 8)]:
        counts = np.bincount(integers(0, experts, tokens), minlength=experts).astype(np.int32)
        arguments = [normal(tokens, 256), weight(experts, 256, 512), counts]
        yield f"experts {tokens}x{experts}", lax.ragged_dot, arguments


def nibbles(packed: Array, axis: int) -> Array:
    return jnp.stack([packed & 15, packed >> 4], axis)


def quantised() -> Iterator[Layer]:
    size, table = 2048, np.linspace(-1, 1, 16, dtype=np.float32)
    codes = integers(-127, 128, size, size, dtype=np.int8)
    packed = integers(0, 256, size, size // 2, dtype=np.uint8)
    by_row, by_group = weight(size, 1), weight(size, size // 64, 1)

    def grouped(numbers: Array, scales: Array) -> Array:
        return (numbers.reshape(size, -1, 64) * scales).reshape(size, size)

    def int4(x: Array, packed: Array, scales: Array) -> Array:
        return x @ grouped(nibbles(packed, -1).astype(x.dtype) - 8, scales.astype(x.dtype)).T

    def looked_up(x: Array, packed: Array, scales: Array) -> Array:
        return x @ grouped(jnp.asarray(table)[nibbles(packed, -1)], scales).T

    def dynamic(x: Array, codes: Array, scales: Array) -> Array:
        step = lax.stop_gradient(abs(x).max(-1, keepdims=True) / 127)
        rounded = jnp.round(x / step).astype(jnp.int8)
        return jnp.matmul(rounded, codes.T, preferred_element_type=jnp.int32) * step * scales.T

    for rows in (1, 6, 96):
        x = normal(rows, size)
        yield f"int8 {rows}", lambda x, c, s: x @ (c * s.T), [x, codes, by_row]
        yield f"int8 left {rows}", lambda x, c, s: (c * s) @ x.T, [x, codes, by_row]
        yield f"int8 groups {rows}", lambda x, c, s: x @ grouped(c, s).T, [x, codes, by_group]
        yield f"int8 both {rows}", dynamic, [x, codes, by_row]
        yield f"int4 {rows}", int4, [x, packed, by_group]
        yield f"int4 {rows} bfloat16", int4, [x.astype(jnp.bfloat16), packed, by_group]
        yield f"int4 table {rows}", looked_up, [x, packed, by_group]


def convolutions() -> Iterator[Layer]:
    def convolve(x: Array, w: Array, stride: int, layout: str, **others: Any) -> Array:
        numbers = (layout, "HWIO" if layout == "NHWC" else "OIHW", layout)
        return lax.conv_general_dilated(x, w, (stride,) * 2, "SAME", None, None, numbers, **others)

    # The batch, the side, the channels in and out, the window, the stride and the groups
    sizes = [(1, 224, 3, 64, 7, 2, 1), (1, 56, 64, 64, 3, 1, 1), (1, 7, 512, 512, 3, 1, 1)]
    sizes += [(1, 14, 1024, 256, 1, 1, 1), (8, 32, 32, 3, 3, 1, 1), (2, 64, 16, 1, 5, 1, 1)]
    sizes += [(2, 56, 96, 96, 3, 1, 96), (1, 28, 128, 128, 7, 1, 128), (2, 28, 128, 128, 3, 2, 8)]
    sizes += [(32, 28, 1, 16, 3, 1, 1), (1, 224, 3, 192, 16, 16, 1), (1, 4, 512, 1024, 3, 2, 1)]
    for batch, side, inputs, outputs, window, stride, groups in sizes:
        x, w = normal(batch, side, side, inputs), weight(window, window, inputs // groups, outputs)
        name = f"conv {batch}x{side} {inputs}>{outputs} k{window} s{stride} g{groups}"
        own = partial(convolve, stride=stride, feature_group_count=groups)
        yield name, partial(own, layout="NHWC"), [x, w]
        yield f"{name} NCHW", partial(own, layout="NCHW"), [x.transpose(0, 3, 1, 2), w.T]
    x, w = normal(2, 32, 32, 64), weight(4, 4, 64, 32)
    yield "conv transpose", partial(lax.conv_transpose, strides=(2, 2), padding="SAME"), [x, w]
    whole = partial(convolve, stride=1, layout="NHWC", preferred_element_type=jnp.int32)
    yield "conv int8", whole, [(40 * own).astype(np.int8) for own in (x, 20 * w)]
    pool = partial(lax.reduce_window, window_dimensions=(1, 3, 3, 1), window_strides=(1, 2, 2, 1))
    yield "max pool", lambda x: pool(x, -jnp.inf, lax.max, padding="SAME"), [x]
    yield "mean pool", lambda x: pool(x, 0.0, lax.add, padding="SAME") / 9, [x]


def attention() -> Iterator[Layer]:
    def by_hand(q: Array, k: Array, v: Array, bias: Array) -> Array:
        return nn.softmax(q @ k.swapaxes(-1, -2) / 8 + bias) @ v

    def dropped(q: Array, k: Array, v: Array) -> Array:
        weights = nn.softmax(q @ k.swapaxes(-1, -2) / 8)
        return weights * jax.random.bernoulli(jax.random.key(0), 0.9, weights.shape) @ v

    # The batch, the queries, the keys, the heads of each, and their width
    sizes = [(8, 128, 128, 12, 12, 32), (2, 197, 197, 6, 6, 64), (1, 1024, 1024, 8, 2, 64)]
    sizes += [(1, 1, 2048, 16, 4, 128), (1, 1024, 77, 8, 8, 40), (64, 49, 49, 3, 3, 32)]
    sizes += [(1, 512, 512, 4, 4, 128), (1, 64, 4096, 4, 4, 80)]
    for batch, queries, keys, heads, key_heads, width in sizes:
        q = normal(batch, queries, heads, width)
        k, v = (normal(batch, keys, key_heads, width) for _ in range(2))
        name = f"attention {batch}x{queries}x{keys} h{heads}/{key_heads} d{width}"
        yield name, nn.dot_product_attention, [q, k, v]
        if queries == keys:
            yield f"{name} causal", partial(nn.dot_product_attention, is_causal=True), [q, k, v]
    three = [normal(2, 4, 512, 64) for _ in range(3)]
    yield "attention bias", by_hand, [*three, normal(4, 512, 512)]
    yield "attention dropout", dropped, three
    three = [normal(1, 1024, 4, 64) for _ in range(3)]
    yield "attention window", partial(nn.dot_product_attention, local_window_size=64), three
    narrow = [own.astype(jnp.bfloat16) for own in three]
    yield "attention bfloat16", partial(nn.dot_product_attention, is_causal=True), narrow


def others() -> Iterator[Layer]:
    def standardised(
        x: Array, scale: Array, shape: tuple[int, ...], axes: tuple[int, ...]
    ) -> Array:
        return nn.standardize(x.reshape(shape), axes).reshape(x.shape) * scale

    def rotary(x: Array) -> Array:
        angles = jnp.arange(x.shape[-2])[:, None] * 1e4 ** -jnp.linspace(0, 1, x.shape[-1] // 2)
        a, b, cos, sin = x[..., ::2], x[..., 1::2], jnp.cos(angles), jnp.sin(angles)
        return jnp.stack([a * cos - b * sin, a * sin + b * cos], -1).reshape(x.shape)

    def recurrent(xs: Array, w: Array) -> Array:
        def step(state: Array, x: Array) -> tuple[Array, Array]:
            keep, new = jnp.split(jnp.concatenate([x, state], -1) @ w, 2, -1)
            state += nn.sigmoid(keep) * (jnp.tanh(new) - state)
            return state, state

        return lax.scan(step, xs[0], xs)[1]

    def cross_entropy(x: Array, w: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(nn.log_softmax(x @ w), labels, -1)

    images, scale = normal(4, 32, 32, 128), normal(128)
    for name, shape, axes in [
        ("layer", images.shape, (3,)),
        ("batch", images.shape, (0, 1, 2)),
        ("instance", images.shape, (1, 2)),
        ("group", (4, 1024, 32, 4), (1, 3)),
        ("group of 16", (4, 1024, 8, 16), (1, 3)),
    ]:
        yield f"{name} norm", partial(standardised, shape=shape, axes=axes), [images, scale]
    yield "rotary", rotary, [normal(8, 512, 64)]
    for batch in (1, 8, 64):
        yield f"recurrent {batch}", recurrent, [normal(32, batch, 256), weight(512, 512)]
    table, tokens = weight(8000, 128), integers(0, 8000, 256, 1)
    yield "embedding", lambda table, tokens: table[tokens], [table, tokens]
    yield "cross entropy", cross_entropy, [normal(256, 128), table.T.copy(), tokens]
    yield "greedy", lambda logits: logits.argmax(-1), [normal(8, 50_257)]


def in_both_forms(layer: Layer) -> Iterator[Layer]:
    name, function, arguments = layer
    yield layer
    reals = [n for n, own in enumerate(arguments) if jnp.issubdtype(own.dtype, jnp.floating)]
    if jnp.issubdtype(jax.eval_shape(function, *arguments).dtype, jnp.floating):
        gradient = jax.grad(lambda *own: (jnp.float32(function(*own)) ** 3).sum(), reals)
        yield f"{name} gradient", gradient, arguments


def best_time(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_PER_TURN:
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return min(times)


def compare(layer: Layer, devices: list[Any]) -> tuple[float, bool]:
    """XLA's time over hlox's, and whether their results agree."""
    name, function, arguments = layer
    calls = [partial(jax.jit(function), *jax.device_put(arguments, own)) for own in devices]
    outputs = [[np.float64(leaf) for leaf in jax.tree.leaves(call())] for call in calls]
    error = max(abs(x - y).max() / (abs(x).max() or 1) for x, y in zip(*outputs, strict=True))
    times = np.full(2, np.inf)
    for turn in range(TURNS_IF_LOSING):
        if turn < TURNS or times[0] < times[1]:
            times = np.minimum(times, [best_time(call) for call in calls])
    agrees = bool(error <= TOLERANCES["bfloat16" if "bfloat16" in name else "float32"])
    row = f"{name:56}{1e3 * times[0]:9.3f}{1e3 * times[1]:9.3f}{times[0] / times[1]:7.2f}"
    print(row, "" if agrees else f"differs by {error:.0e}", flush=True)
    return times[0] / times[1], agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help='such as "conv*gradient"')
    patterns = parser.parse_args().patterns
    devices = [xla_client.make_cpu_client(asynchronous=False).devices()[0], jax.devices()[0]]
    families = (dense, quantised, convolutions, attention, others)
    layers = (own for family in families for layer in family() for own in in_both_forms(layer))
    print(f"{'':56}{'XLA ms':>9}{'hlox ms':>9}{'ratio':>7}")
    chosen = (own for own in layers if any(fnmatch.fnmatch(own[0], one) for one in patterns))
    ratios, agreements = zip(*(compare(layer, devices) for layer in chosen), strict=True)
    mean, losses = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
    print(f"{len(ratios)} rows: geometric mean {mean:.2f}, {losses} under 1")
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
