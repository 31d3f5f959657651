"""The `culet` command: becomes the program that the package holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, which exec would keep.
    program = Path(__file__).with_name("bin") / "culet"
    # The commands that the program prints begin with this name.
    name = sys.argv[0] if Path(sys.argv[0]).name == "culet" else str(program)
    os.execv(program, [name, *sys.argv[1:]])


if __name__ == "__main__":
    main()
