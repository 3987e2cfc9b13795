"""Running a native parser in a subprocess with a memory limit.

calamine and ReadStat allocate what a file declares, and abort the process if they cannot. This
module is also the subprocess's script. So that it starts quickly, neither it nor the scripts that
it runs import anything from the package.
"""

import os
import pickle
import re
import runpy
import subprocess
import sys
from typing import Any

_MIN_MEMORY_BYTES = 1 << 28


class ParserError(Exception):
    """The parser rejected the file, or crashed on it."""


def run_isolated(script_path: str, arguments: tuple[Any, ...], memory_limit: int) -> Any:
    """Return `parse_file(*arguments)` of the script. Arguments and result are pickled.

    Raises MemoryError if the parser needs over `memory_limit` bytes (on Linux), or ParserError.
    """
    request = pickle.dumps((script_path, arguments, max(_MIN_MEMORY_BYTES, memory_limit)))
    process = subprocess.run(
        [sys.executable, "-P", __file__],
        input=request,
        capture_output=True,
        # Each BLAS thread would reserve memory within the limit.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    if process.returncode:
        error, result = process.stderr.decode(errors="replace"), None
    else:
        error, result = pickle.loads(process.stdout)
    if re.search("MemoryError|memory allocation|allocate memory|Cell limit", error):
        raise MemoryError
    if process.returncode or error:
        raise ParserError("it is damaged" if process.returncode else error.partition(": ")[2])
    return result


def _limit_memory(byte_count: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        soft_limit = min(byte_count, hard_limit) if hard_limit > 0 else byte_count
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))


def main() -> None:
    script_path, arguments, memory_limit = pickle.load(sys.stdin.buffer)
    parse_file = runpy.run_path(script_path)["parse_file"]
    _limit_memory(memory_limit)
    try:
        response = "", parse_file(*arguments)
    except Exception as error:
        response = f"{type(error).__name__}: {error}", None
    pickle.dump(response, sys.stdout.buffer)


if __name__ == "__main__":
    main()
