"""Decode GGUF blocks with the `gguf` package: blocks on stdin, little-endian f32 on stdout.

Usage: decode.py SCHEME
"""

import sys

import numpy as np
from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import dequantize


def decode(scheme: str, blocks: bytes) -> bytes:
    """Return the elements of consecutive blocks."""
    kind = GGMLQuantizationType[scheme.upper()]
    _, block_bytes = GGML_QUANT_SIZES[kind]
    rows = np.frombuffer(blocks, dtype=np.uint8).reshape(-1, block_bytes)
    # Some blocks have infinite or NaN scales on purpose.
    with np.errstate(all="ignore"):
        elements = dequantize(rows, kind)
    return elements.astype("<f4").tobytes()


if __name__ == "__main__":
    sys.stdout.buffer.write(decode(sys.argv[1], sys.stdin.buffer.read()))
