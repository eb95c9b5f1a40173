"""Right functions pass, wrong ones are explained, and those that misbehave are told how."""

import shlex
from typing import Any

import numpy_kernels
import pytest
import subjects
from conftest import Command

import qconform


def check(name: str, op: str = "mat_vec", scheme: str = "q8_0", **keys: Any) -> qconform.Report:
    return qconform.check(getattr(subjects, name), op=op, scheme=scheme, profile="quick", **keys)


@pytest.mark.parametrize(
    ("name", "op", "arithmetic"),
    [
        ("with_8_bit_x", "mat_vec", "8-bit x, f32 sum"),
        ("with_f16_sum", "mat_vec", "f16 x, f16 weights, f16 sum"),
        (
            "with_two_paths",
            "mat_mul",
            "1 to 6 columns: 8-bit x, f32 sum; from 16: f16 x, f16 weights, f32 sum",
        ),
    ],
)
def test_the_arithmetic_of_a_right_product_is_found(name: str, op: str, arithmetic: str) -> None:
    report = check(name, op, "q4_k")
    report.assert_passed()
    assert [job.arithmetic for job in report.results] == [arithmetic]


def test_a_product_may_not_narrow_past_its_limit() -> None:
    report = check("with_f16_sum", arithmetic="8-bit x, f32 sum")
    assert report.exit_code == 1
    assert "allows only 8-bit x, f32 sum" in report.text


@pytest.mark.parametrize(
    ("name", "op", "scheme", "keys"),
    [
        # Q6_K has weights that neither type holds, so these are rounded twice.
        ("all_in_f16", "mat_mul", "q6_k", {"activations": "f16", "output": "f16"}),
        ("all_in_bf16", "mat_mul", "q6_k", {"activations": "bf16", "output": "bf16"}),
        ("with_bias", "mat_vec", "q4_0", {"inputs": "bias"}),
        ("set_rows", "quantize", "q4_0", {"inputs": ["ids"], "indices": "i64"}),
        (
            "in_whole_tiles",
            "mat_mul",
            "q4_0",
            {"multiple": {"rows": 16, "cols": 256}, "maximum": {"x.ne1": 8}},
        ),
        (
            "attention_with_sinks",
            "attention",
            "q8_0",
            {"inputs": "sinks", "precision": "f32", "maximum": {"q.ne1": 2}},
        ),
    ],
)
def test_a_right_function_gets_the_types_and_shapes_that_it_takes(
    name: str, op: str, scheme: str, keys: dict[str, Any]
) -> None:
    report = check(name, op, scheme, **keys)
    report.assert_passed()
    assert report.results[0].elements > 1000


@pytest.mark.parametrize(
    ("name", "op", "scheme", "keys", "cause"),
    [
        ("codes_unsigned", "dequant", "q8_0", {}, "the code is read as unsigned"),
        ("ids_ignored", "get_rows", "q8_0", {"indices": "i64"}, "ids is ignored"),
        ("last_block_left_out", "mat_vec", "q8_0", {}, "32 columns are left out"),
        (
            "last_block_left_out",
            "mat_mul",
            "q8_0",
            {"maximum": {"x.ne1": 4}},
            "32 columns are left out",
        ),
        (
            "first_x_for_all_experts",
            "mat_mul_id",
            "q8_0",
            {"maximum": {"ids.ne1": 2}},
            "x is read from the first row",
        ),
        ("codes_truncated", "quantize", "q8_0", {}, "cut off towards zero"),
        (
            "scale_ignored",
            "attention",
            "q8_0",
            {"maximum": {"q.ne1": 2}},
            "the scale is always one over the root",
        ),
        ("minimum_of_seven", "scales", "q4_0", {}, "0.875 times"),
        ("last_byte_lost", "repack", "q4_0", {}, "qs[15]"),
    ],
)
def test_a_wrong_function_gets_its_cause_and_a_replay(
    name: str, op: str, scheme: str, keys: dict[str, Any], cause: str, command: Command
) -> None:
    report = check(name, op, scheme, **keys)
    (job,) = report.results
    assert (report.exit_code, job.verdict) == (1, "wrong")
    assert any(line.startswith("cause: ") and cause in line for line in job.diagnosis), report.text
    with pytest.raises(AssertionError, match=r"^FAIL ") as raised:
        report.assert_passed()
    assert cause in str(raised.value)
    assert "[[known]]" not in report.text

    (line,) = (line for line in report.text.splitlines() if line.startswith("  replay "))
    replayed = command(*shlex.split(line)[2:])
    assert replayed.returncode == 1, replayed.stdout


def test_a_replay_keeps_the_types_and_passes_once_the_function_is_fixed(command: Command) -> None:
    def forgets_the_bias(
        src: subjects.Array, x: subjects.Array, bias: subjects.Array
    ) -> subjects.Array:
        return numpy_kernels.mat_mul(src, x, "q4_0")

    report = qconform.check(
        forgets_the_bias,
        op="mat_vec",
        scheme="q4_0",
        inputs="bias",
        activations="f16",
        profile="quick",
    )
    folder = report.results[0].replay
    assert folder is not None
    fixed = command("replay", folder, "--python", "subjects:with_bias")
    assert fixed.returncode == 0 and "This launch passes" in fixed.stdout
    unnamed = command("replay", folder)
    assert unnamed.returncode == 2 and "name it yourself" in unnamed.stdout

    record = folder / "replay.json"
    assert '"activations": "f16"' in record.read_text()
    record.write_text(record.read_text().replace('"activations"', '"env"'))
    edited = command("replay", folder, "--python", "subjects:with_bias")
    assert edited.returncode == 2 and "its settings have the key `env`" in edited.stdout


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("transposed", "wrong", "the shape (1, 4), where (4, 1) is needed, which is its transpose"),
        ("in_f64", "wrong", "it returned float64, where float32 is needed"),
        ("returns_nothing", "wrong", "it returned None, and not an array"),
        ("raises", "crashed", "KeyError: 'no such tile'"),
        ("exits", "crashed", "ended with exit status: 3"),
        ("segfaults", "crashed", "in segfaults"),
        ("asks", "crashed", "EOFError"),
    ],
)
def test_a_function_that_gives_no_result_fails(name: str, verdict: str, words: str) -> None:
    report = check(name, "mat_mul")
    assert (report.exit_code, report.results[0].verdict) == (1, verdict)
    assert words in report.text
    assert "narrows" not in report.text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("writes_nothing", "never written"),
        ("changes_x", "changed the input x"),
        ("overruns", "wrote outside dst"),
    ],
)
def test_poison_and_guards_surround_the_arrays(name: str, words: str) -> None:
    report = check(name)
    assert report.exit_code == 1 and words in report.text


def test_a_function_that_hangs_times_out() -> None:
    report = check("hangs", timeout=0.2)
    assert (report.exit_code, report.results[0].verdict) == (1, "timed-out")


def test_what_a_function_prints_is_kept_and_does_no_harm() -> None:
    report = check("prints")
    report.assert_passed()
    assert report.results[0].log.startswith("tile size 64\n")
    assert 'printed "tile size 64"' in report.text


def test_a_crash_costs_one_job() -> None:
    schemes = ["q4_0", "q8_0"]
    report = qconform.check(subjects.crashes_on_q4_0, scheme=schemes, profile="quick", jobs=1)
    assert [job.verdict for job in report.results] == ["crashed", "exact"]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("subjects:lacks_memory", "ran out of memory"),
        ("subjects:other_names", "its parameters are (weights, x), and `mat_vec` passes src, x"),
        ("subjects:rases", "did you mean `raises`?"),
        ("absent:mat_vec", "No module named 'absent'"),
        ("absent.py:mat_vec", "there is no file"),
    ],
)
def test_what_is_not_the_functions_fault_is_not_judged(function: str, words: str) -> None:
    report = qconform.check(function, op="mat_vec", scheme="q8_0", profile="quick")
    assert report.exit_code == 2 and not report
    with pytest.raises(AssertionError) as raised:
        report.assert_passed()
    assert words in str(raised.value)


def test_a_scheme_that_is_not_implemented_is_unsupported() -> None:
    schemes = ["q8_0", "q8_k"]
    report = qconform.check(numpy_kernels.dequant, scheme=schemes, profile="quick")
    assert report.exit_code == 2
    assert [job.verdict for job in report.results] == ["exact", "unsupported"]
