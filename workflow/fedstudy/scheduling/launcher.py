"""The small shell script through which every job starts."""

import shlex

from fedstudy.planning.isolation import TRAINING_ENVIRONMENT
from fedstudy.planning.layout import Layout

MEMORY_ENVIRONMENT = {
    # glibc would otherwise hand each step's buffers back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system allows them
}


def launcher_command(layout: Layout) -> str:
    return shlex.join(["sh", str(layout.workspace / "job")])


def launcher_script(layout: Layout, python: str) -> str:
    """It sets up the environment, and runs `fedstudy.running.jobs` from the snapshot."""
    kernels = {"FEDSTUDY_KERNELS": str(layout.cache.root.absolute() / "kernels")}
    variables = TRAINING_ENVIRONMENT | MEMORY_ENVIRONMENT | kernels
    exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    # PYTHONPATH is left alone, since a site's torch may need it. -P keeps out the working folder.
    program = (
        f"import sys; sys.path.insert(0, {str(layout.code.absolute())!r}); "
        "from fedstudy.running.jobs import main; main()"
    )
    command = shlex.join([python, "-P", "-c", program, str(layout.specs.absolute())])
    return "\n".join([*exports, f'exec {command} "$@"\n'])
