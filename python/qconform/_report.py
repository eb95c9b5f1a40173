"""What a check came to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class JobResult:
    """One function on one scheme. The fields are those of `results.json`."""

    id: str
    op: str
    scheme: str
    verdict: str
    """`exact` and `permitted` pass. The others are `wrong`, `flaky`, `crashed`, `timed-out`
    and `unsupported`."""
    elements: int
    mismatches: int
    deviations: dict[str, int]
    arithmetic: str | None
    """What a product was found to narrow, such as `8-bit x, f32 sum`."""
    diagnosis: tuple[str, ...]
    """Sentences, each starting with a label such as `cause: `."""
    log: str
    """An exception's traceback, and what the function printed."""
    replay: Path | None
    """The folder that holds a failure, for `qconform replay`."""


def job_result(record: dict[str, Any], out: Path) -> JobResult:
    """Return the result that an object of `results.json` in `out` describes."""
    return JobResult(
        id=record["id"],
        op=record["op"],
        scheme=record["scheme"],
        verdict=record["verdict"],
        elements=record["elements"],
        mismatches=record["mismatches"],
        deviations=record["deviations"],
        arithmetic=record.get("arithmetic"),
        diagnosis=tuple(record["diagnosis"]),
        log=record.get("log", ""),
        replay=out / record["replay"] if record.get("replay") else None,
    )


@dataclass(frozen=True)
class Report:
    """The outcome of `qconform.check`. It is true if the check passed."""

    exit_code: int
    """0 is a pass, 1 a wrong function, and 2 something that could not be judged."""
    results: tuple[JobResult, ...] = field(repr=False)
    """One for each job that came to a verdict."""
    text: str = field(repr=False)
    """The failures with their diagnoses, and the summary, as the command prints them."""
    out: Path | None
    """The folder with `index.html` and `results.json`, unless that was temporary and is gone."""

    @property
    def passed(self) -> bool:
        """Whether every job was judged, and was right."""
        return self.exit_code == 0

    def assert_passed(self) -> None:
        """Raise `AssertionError` with the diagnosis, unless the check passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.text)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text
