"""Checks the NumPy kernels. It needs qconform, `gguf` and `pytest`."""

import numpy_kernels
import pytest

import qconform


@pytest.mark.parametrize(
    ("function", "op", "scheme"),
    [
        ("dequant", "dequant", "iq2_xs"),
        ("get_rows", "get_rows", "q5_1"),
        ("mat_mul", "mat_vec", "q6_k"),
        ("mat_mul", "mat_mul", "q4_k"),
        ("mat_mul_id", "mat_mul_id", "q4_0"),
        ("quantize", "quantize", "q8_0"),
        ("attention", "attention", "q8_0"),
        ("scales", "scales", "q4_0"),
        ("repack", "repack", "q4_0"),
    ],
)
def test_kernel_conforms(function: str, op: str, scheme: str) -> None:
    report = qconform.check(getattr(numpy_kernels, function), op=op, scheme=scheme, profile="quick")
    report.assert_passed()
