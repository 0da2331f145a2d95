"""Compare federated-learning aggregation strategies.

fedstudy run [STUDY] [SNAKEMAKE ARGUMENTS]   run a study file or a bundled study (default: paper)
fedstudy run [STUDY] download                only fetch and decode its datasets
fedstudy run FOLDER                          draw a results folder again, without data or training
fedstudy init [NAME]                         print a bundled study to start from (default: quick)
"""

import os
import re
import sys
from pathlib import Path

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.locations import ROOT, bundled_studies

SETS_CORES = re.compile(r"-[cj](\d*|all)|--(cores|jobs)(=.*)?")
# A cluster's refusals are shown only in Snakemake's full output.
WANTS_DETAIL = re.compile(
    r"-[a-z]*[npq][a-z]*|--(dry-?run|quiet|verbose|printshellcmds|profile|executor)(=.*)?"
)


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["run", *arguments] if arguments[:1] not in (["-h"], ["--help"]):
                run(arguments)
            case ["init", *names] if len(names) <= 1:
                text = _bundled(names[0] if names else "quick").read_text(encoding="utf-8")
                # A copy saved anywhere must still find the bundled plug-ins.
                print(text.replace(": plugins/", f": {ROOT}/studies/plugins/"), end="")
            case arguments:
                print(f"{__doc__}\nBundled studies: {', '.join(bundled_studies())}")
                sys.exit(0 if {"-h", "--help"} & set(arguments) else 2)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def run(arguments: list[str]) -> None:
    environment = dict(os.environ)
    if arguments and not arguments[0].startswith("-") and arguments[0] != "download":
        study, *arguments = arguments
        if study not in bundled_studies() and Path(study).is_dir():
            from fedstudy.running.stages import redraw  # pandas and seaborn are slow to import

            if arguments:
                raise UserError("drawing a results folder takes no further arguments")
            print(redraw(Path(study)))
            return
        # Not --configfile: Snakemake's own loader would fail first, and without a line number.
        environment["FEDSTUDY_STUDY"] = study if Path(study).is_file() else str(_bundled(study))
    command = [sys.executable, "-P", "-m", "snakemake"]
    command += map(_with_profile_path, ["", *arguments], arguments)
    command += ["--snakefile", str(ROOT / "Snakefile")]
    if not any(map(SETS_CORES.fullmatch, arguments)) and _leaves_cores_open(arguments):
        command += ["--cores", environment.get("SLURM_CPUS_PER_TASK", "all")]
    if not any(map(WANTS_DETAIL.fullmatch, arguments)):
        command += ["--quiet", "rules", "progress", "host"]  # or they would bury our progress
    os.execve(sys.executable, command, environment)


def _leaves_cores_open(arguments: list[str]) -> bool:
    """A cluster's profile or executor must not be held to this machine's cores."""
    chosen = re.findall(r"--(?:profile|executor)[= ](\S+)", " ".join(arguments))
    return set(chosen) <= {"gpu", "local"} and "SNAKEMAKE_PROFILE" not in os.environ


def _bundled(name: str) -> Path:
    studies = bundled_studies()
    if name not in studies:
        raise UserError(f"'{name}' is neither a file nor a bundled study. {suggest(name, studies)}")
    return studies[name]


def _with_profile_path(previous: str, argument: str) -> str:
    """Snakemake does not look for --profile beside the Snakefile."""
    flag, equals, name = argument.rpartition("=")
    bundled = ROOT / "profiles" / name
    if "--profile" in (previous, flag) and not Path(name).exists() and bundled.is_dir():
        return f"{flag}{equals}{bundled}"
    return argument
