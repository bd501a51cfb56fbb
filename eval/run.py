"""What `tools/dev eval` runs: pytest on this folder, from wherever the caller is."""

import sys

from markus_eval import flags
from markus_eval.paths import PYTEST_ARGUMENTS


def main(arguments: list[str]) -> int:
    if "--help" in arguments or "-h" in arguments:
        print(flags.help_text(), end="")
        return 0
    import pytest

    return pytest.main([*PYTEST_ARGUMENTS, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
