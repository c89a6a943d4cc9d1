"""Stands between nvcc and its two front ends. A copy runs from the build folder, so it imports
none of our modules.

The first front end invents an id for the source file, from its absolute path and often a process
id, and the id goes into the name of everything with internal linkage. The later steps read the id
from a file. This writes that file instead, so the names are the same in every build. Only
CUDA 12.9 and later have an option for this, `--frandom-seed`.
"""

import hashlib
import os
import sys

INVENT = "--gen_module_id_file"


def main(program: str, *words: str) -> None:
    if INVENT in words:
        # The launcher has made this path relative.
        source = words[words.index("--orig_src_file_name") + 1]
        with open(words[words.index("--module_id_file_name") + 1], "w") as stream:
            stream.write(f"_{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}")
    os.execv(program, [program, *(word for word in words if word != INVENT)])


if __name__ == "__main__":
    main(*sys.argv[1:])
