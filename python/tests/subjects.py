"""Functions to be checked: right ones in several arithmetics, wrong ones, and ones that misbehave."""

import ctypes
import os
import sys
import time
from typing import Any

import numpy as np
import numpy_kernels as right
from numpy.typing import NDArray

Array = NDArray[Any]


def f16(numbers: Array) -> Array:
    return numbers.astype(np.float16).astype(np.float32)


def bf16_bits(numbers: Array) -> Array:
    bits = np.ascontiguousarray(numbers, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def from_bf16(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def in_8_bits(x: Array) -> Array:
    groups = x.reshape(-1, 32)
    step = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    codes = np.rint(groups / np.where(step == 0, np.float32(1), step))
    narrowed: Array = codes * f16(step)
    return narrowed.reshape(x.shape)


def product(x: Array, weights: Array) -> Array:
    result: Array = x @ weights.T
    return result


# Right, in other arithmetics and with other interfaces.


def with_8_bit_x(src: Array, x: Array, scheme: str) -> Array:
    return right.mat_mul(src, in_8_bits(x), scheme)


def with_f16_factors(src: Array, x: Array, scheme: str) -> Array:
    return product(f16(x), f16(right.dequant(src, scheme)))


def with_f16_sum(src: Array, x: Array, scheme: str) -> Array:
    return f16(with_f16_factors(src, x, scheme))


def with_two_paths(src: Array, x: Array, scheme: str) -> Array:
    return (with_8_bit_x if len(x) <= 8 else with_f16_factors)(src, x, scheme)


def all_in_f16(src: Array, x: Array, scheme: str) -> Array:
    assert x.dtype == np.float16
    return with_f16_factors(src, x, scheme).astype(np.float16)


def all_in_bf16(src: Array, x: Array, scheme: str) -> Array:
    return bf16_bits(product(from_bf16(x), from_bf16(bf16_bits(right.dequant(src, scheme)))))


def with_bias(src: Array, x: Array, bias: Array, scheme: str) -> Array:
    result: Array = right.mat_mul(src, x, scheme) + bias
    return result


def set_rows(src: Array, ids: Array, dst: Array, scheme: str) -> None:
    assert ids.dtype == np.int64
    dst[ids] = right.quantize(src, scheme)


def in_whole_tiles(src: Array, x: Array, scheme: str) -> Array:
    assert len(src) % 16 == 0 and x.shape[1] % 256 == 0 and len(x) <= 8
    return right.mat_mul(src, x, scheme)


def attention_with_sinks(
    q: Array, k: Array, v: Array, mask: Array, sinks: Array, scale: float
) -> Array:
    group = q.shape[1] // k.shape[1]
    keys, values = (np.repeat(right.dequant(one, "q8_0"), group, axis=1) for one in (k, v))
    scores = q @ keys.swapaxes(-1, -2) * np.float32(scale) + mask
    top = np.maximum(scores.max(-1, keepdims=True), sinks[:, None, None])
    weights = np.exp(scores - top)
    total = weights.sum(-1, keepdims=True) + np.exp(sinks[:, None, None] - top)
    means: Array = weights @ values / total
    return means.swapaxes(1, 2)


# Wrong, one for each operation.


def codes_unsigned(src: Array) -> Array:
    blocks = src.reshape(len(src), -1, 34)
    elements: Array = blocks[..., :2].view(np.float16).astype(np.float32) * blocks[..., 2:]
    return elements.reshape(len(src), -1)


def ids_ignored(src: Array, ids: Array, scheme: str) -> Array:
    return right.get_rows(src, np.arange(len(ids)) % len(src), scheme)


def last_block_left_out(src: Array, x: Array, scheme: str) -> Array:
    return product(x[..., :-32], right.dequant(src, scheme)[:, :-32])


def first_x_for_all_experts(src: Array, x: Array, ids: Array, scheme: str) -> Array:
    return right.mat_mul_id(src, x[:, :1], ids, scheme)


def codes_truncated(src: Array) -> Array:
    groups = src.reshape(len(src), -1, 32)
    d = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    codes = (groups * np.where(d == 0, np.float32(0), 1 / d)).astype(np.int8)
    fields = [d.astype(np.float16).view(np.uint8), codes.view(np.uint8)]
    return np.concatenate(fields, axis=-1).reshape(len(src), -1)


def scale_ignored(q: Array, k: Array, v: Array, mask: Array, scale: float, scheme: str) -> Array:
    return right.attention(q, k, v, mask, q.shape[-1] ** -0.5, scheme, scheme)


def minimum_of_seven(src: Array) -> tuple[Array, Array]:
    d, _ = right.scales(src)
    return d, 7 * d


def last_byte_lost(src: Array) -> Array:
    blocks = src.reshape(-1, 18).copy()
    blocks[:, -1] = 0
    return blocks.reshape(src.shape)


# Misbehaving.


def transposed(src: Array, x: Array, scheme: str) -> Array:
    return right.mat_mul(src, x, scheme).T


def in_f64(src: Array, x: Array, scheme: str) -> Array:
    return right.mat_mul(src, x.astype(np.float64), scheme)


def returns_nothing(src: Array, x: Array) -> None:
    pass


def writes_nothing(src: Array, x: Array, dst: Array) -> None:
    pass


def raises(src: Array, x: Array) -> Array:
    raise KeyError("no such tile")


def exits(src: Array, x: Array) -> None:
    os._exit(3)


def segfaults(src: Array, x: Array) -> None:
    ctypes.string_at(8)


def hangs(src: Array, x: Array) -> None:
    time.sleep(600)


def asks(src: Array, x: Array) -> None:
    input()


def changes_x(src: Array, x: Array, scheme: str) -> Array:
    result = right.mat_mul(src, x, scheme)
    x *= 2
    return result


def overruns(src: Array, x: Array, dst: Array, scheme: str) -> None:
    dst[...] = right.mat_mul(src, x, scheme)
    ctypes.memset(dst.ctypes.data + dst.nbytes, 0, 4)


def prints(src: Array, x: Array, scheme: str) -> Array:
    print("tile size 64")
    os.write(1, b'{"done": 0}\n' * 100)
    return right.mat_mul(src, x, scheme)


def lacks_memory(src: Array, x: Array) -> Array:
    return np.empty(sys.maxsize // 8, np.uint8)


def other_names(weights: Array, x: Array) -> Array:
    return x


def crashes_on_q4_0(src: Array, scheme: str) -> Array:
    if scheme == "q4_0":
        os.abort()
    return right.dequant(src, scheme)
