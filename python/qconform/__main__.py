"""`python -m qconform` is the command, with this Python for `--python`."""

import os
import sys

from ._command import environment, executable

if __name__ == "__main__":
    program = executable()
    os.execve(program, [program, *sys.argv[1:]], environment())
