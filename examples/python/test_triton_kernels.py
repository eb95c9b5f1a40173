"""Checks the Triton kernels. It needs a GPU, qconform, PyTorch, Triton and `pytest`."""

import triton_kernels

import qconform

SCHEMES = ["q4_0", "q4_k"]


def test_f32_product_narrows_nothing() -> None:
    report = qconform.check(
        triton_kernels.mat_mul, op="mat_mul", scheme=SCHEMES, arithmetic="f32 sum"
    )
    print(report)
    report.assert_passed()


def test_tensor_core_product_keeps_its_sum_in_f32() -> None:
    report = qconform.check(triton_kernels.mat_mul_f16, op="mat_mul", scheme=SCHEMES)
    print(report)
    report.assert_passed()
    assert {job.arithmetic for job in report.results} == {"f16 x, f16 weights, f32 sum"}
