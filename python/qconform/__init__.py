"""Checks a Python function against the reference for GGUF quantisation, bit for bit.

report = qconform.check(mykernels.mat_mul, op="mat_mul", scheme="q4_k")
report.assert_passed()
"""

from ._check import check
from ._report import JobResult, Report

__all__ = ["JobResult", "Report", "check"]
