"""The test that docs/python.md shows, run as a reader would run it."""

import re
import subprocess
import sys
from pathlib import Path

from conftest import HERE


def test_the_pages_own_test_fails_with_the_lines_that_the_page_shows(scratch: Path) -> None:
    page = (HERE.parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
    function, test = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (scratch / "mine.py").write_text(function)
    (scratch / "test_mine.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "test_mine.py", f"--basetemp={scratch}/tmp"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    shown = re.findall(r"^E  +(.*)", page, re.MULTILINE)
    assert ended.returncode == 1 and shown, ended.stdout
    for line in shown:
        assert line in ended.stdout
