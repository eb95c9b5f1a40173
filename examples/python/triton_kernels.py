"""Matrix products with Q4_0 and Q4_K weights in Triton. They need a GPU, PyTorch and Triton."""

from typing import Any

import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

# A tile of the output has this many rows of weights, and as many of `x`.
TILE = 32


@triton.jit
def load_f16(at: tl.tensor) -> tl.tensor:
    """Read the f16s at these addresses of bytes."""
    return tl.load(at.to(tl.pointer_type(tl.float16))).to(tl.float32)


@triton.jit
def q4_0_group(row: tl.tensor, group: tl.tensor) -> tl.tensor:
    """Decode elements `32 * group` and the next 31 of each row, whose addresses are a column."""
    block, element = row + group * 18, tl.arange(0, 32)[None, :]
    codes = (tl.load(block + 2 + element % 16).to(tl.int32) >> (element // 16 * 4)) & 15
    return load_f16(block) * (codes - 8).to(tl.float32)


@triton.jit
def q4_k_group(row: tl.tensor, group: tl.tensor) -> tl.tensor:
    """The same for Q4_K, whose blocks have eight groups with a 6-bit scale and minimum each."""
    block, own, element = row + group // 8 * 144, group % 8, tl.arange(0, 32)[None, :]
    first = tl.load(block + 4 + own % 4).to(tl.int32)
    second = tl.load(block + 8 + own % 4).to(tl.int32)
    third = tl.load(block + 12 + own % 4).to(tl.int32)
    scale = tl.where(own < 4, first & 63, (third & 15) | ((first >> 6) << 4))
    minimum = tl.where(own < 4, second & 63, (third >> 4) | ((second >> 6) << 4))
    codes = (tl.load(block + 16 + own // 2 * 32 + element).to(tl.int32) >> (own % 2 * 4)) & 15
    step = load_f16(block) * scale.to(tl.float32)
    return step * codes.to(tl.float32) - load_f16(block + 2) * minimum.to(tl.float32)


# Triton would otherwise compile the kernel anew for counts of one, and for multiples of 16.
@triton.jit(do_not_specialize=["rows", "n", "cols", "row_bytes"])
def product(
    src: tl.tensor,
    x: tl.tensor,
    dst: tl.tensor,
    rows: tl.tensor,
    n: tl.tensor,
    cols: tl.tensor,
    row_bytes: tl.tensor,
    IS_Q4_K: tl.constexpr,
    IN_F16: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Compute one tile of `dst`, which is `n` by `rows`."""
    row = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    column = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)
    # A tile that is not full reads its last row again, and stores nothing for it.
    weights_at = src + tl.minimum(row, rows - 1)[:, None] * row_bytes
    x_at = x + tl.minimum(column, n - 1)[:, None] * cols + tl.arange(0, 32)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for group in range(cols // 32):
        if IS_Q4_K:
            weights = q4_k_group(weights_at, group)
        else:
            weights = q4_0_group(weights_at, group)
        activations = tl.load(x_at + group * 32)
        if IN_F16:
            sums = tl.dot(activations.to(tl.float16), tl.trans(weights.to(tl.float16)), sums)
        else:
            sums = tl.dot(activations, tl.trans(weights), sums, input_precision="ieee")
    is_inside = (column[:, None] < n) & (row[None, :] < rows)
    tl.store(dst + column[:, None] * rows + row[None, :], sums, mask=is_inside)


def mat_mul(src: NDArray[Any], x: NDArray[Any], scheme: str, in_f16: bool = False) -> torch.Tensor:
    """Multiply in f32, or with `in_f16` on tensor cores."""
    if scheme not in ("q4_0", "q4_k"):
        raise NotImplementedError(f"there is no kernel for {scheme}")
    (rows, row_bytes), (n, cols) = src.shape, x.shape
    weights, activations = torch.from_numpy(src).cuda(), torch.from_numpy(x).cuda()
    dst = torch.empty((n, rows), dtype=torch.float32, device="cuda")
    grid = (triton.cdiv(rows, TILE), triton.cdiv(n, TILE))
    product[grid](
        weights, activations, dst, rows, n, cols, row_bytes, scheme == "q4_k", in_f16, TILE
    )
    return dst


def mat_mul_f16(src: NDArray[Any], x: NDArray[Any], scheme: str) -> torch.Tensor:
    """Round the activations and the weights to f16, and add their products in f32."""
    return mat_mul(src, x, scheme, in_f16=True)
