"""Every operation in NumPy, on the decoders and quantisers of the `gguf` package."""

from typing import Any

import numpy as np
from gguf.constants import GGMLQuantizationType
from gguf.quants import dequantize
from gguf.quants import quantize as gguf_quantize
from numpy.typing import NDArray

Array = NDArray[Any]


def dequant(src: Array, scheme: str) -> Array:
    """Decode each row of bytes to a row of floats."""
    return dequantize(src, GGMLQuantizationType[scheme.upper()])


def get_rows(src: Array, ids: Array, scheme: str) -> Array:
    """Decode the rows that `ids` names."""
    return dequant(src[ids], scheme)


def mat_mul(src: Array, x: Array, scheme: str) -> Array:
    """Multiply each row of `x` with each row of weights. With one row, this is `mat_vec`."""
    products: Array = x @ dequant(src, scheme).T
    return products


def mat_mul_id(src: Array, x: Array, ids: Array, scheme: str) -> Array:
    """Multiply each token with the experts that `ids` names for it."""
    x = np.broadcast_to(x, (*ids.shape, x.shape[-1]))
    result = np.empty((*ids.shape, src.shape[1]), np.float32)
    for expert in np.unique(ids):
        result[ids == expert] = mat_mul(src[expert], x[ids == expert], scheme)
    return result


def quantize(src: Array, scheme: str) -> Array:
    """Encode each row of floats as a row of bytes."""
    return gguf_quantize(src, GGMLQuantizationType[scheme.upper()])


def attention(
    q: Array, k: Array, v: Array, mask: Array, scale: float, scheme: str, v_scheme: str
) -> Array:
    """Return each query's mean of the values, weighted by the softmax of its scores."""
    sequences, heads, queries, _ = q.shape
    # The heads of `q` that share one of `k` get an axis of their own.
    grouped = q.reshape(sequences, k.shape[1], -1, *q.shape[2:])
    keys, values = dequant(k, scheme)[:, :, None], dequant(v, v_scheme)[:, :, None]
    scores = grouped @ keys.swapaxes(-1, -2) * np.float32(scale) + mask[:, :, None]
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    means: Array = weights @ values / weights.sum(-1, keepdims=True)
    return means.reshape(sequences, heads, queries, -1).swapaxes(1, 2)


def scales(src: Array) -> tuple[Array, Array]:
    """Return the scale and the minimum of each Q4_0 block, whose elements are `d * code - 8 * d`."""
    d = src.view(np.float16)[:, ::9].astype(np.float32)
    return d, 8 * d


def repack(src: Array) -> Array:
    """Put Q4_0's codes in the order of their elements, as a loader might, and then back."""
    blocks = src.reshape(len(src), -1, 18)
    codes = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], axis=-1)
    packed = codes[..., ::2] | codes[..., 1::2] << 4

    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(codes.shape)
    restored = codes[..., :16] | codes[..., 16:] << 4
    return np.concatenate([blocks[..., :2], restored], axis=-1).reshape(src.shape)
