"""`fedstudy run`: find the study among the arguments, and hand the rest to Snakemake."""

import os
import re
from argparse import Action, ArgumentParser
from pathlib import Path

from snakemake import cli as snakemake

from fedstudy.core.errors import UserError
from fedstudy.core.files import nearest_existing
from fedstudy.core.locations import ROOT, STUDY_VARIABLE, bundled_studies, study_file

STUDY_SUFFIXES = (".yaml", ".yml")
RULES = ("all", "download", "collect", "summarise", "tables", "figures", "page")
SETS_CORES = re.compile(r"-[cj](\d*|all)|--(cores|jobs)(=.*)?")
WANTS_DETAIL = re.compile(
    r"-[a-zA-Z]*[npq][a-zA-Z]*|--(dry-?run|quiet|verbose|printshellcmds)(=.*)?"
)


def run(arguments: list[str]) -> None:
    parser = snakemake.get_argument_parser()
    study, arguments = split_off_study(arguments, parser)
    if study and study not in bundled_studies() and Path(study).is_dir():
        from fedstudy.running.redraw import redraw  # pandas and seaborn are slow to import

        if arguments:
            raise UserError("drawing a results folder takes no further arguments")
        print(redraw(Path(study)))
        return
    directory = parser.parse_known_args(arguments)[0].directory
    _require_writable(Path(directory or "."))
    if study:
        path = study_file(study)
        # Not --configfile: Snakemake's own loader would fail first, and without a line number.
        os.environ[STUDY_VARIABLE] = str(path.absolute() if directory else path)
    snakemake.main(_with_defaults(arguments))


def split_off_study(arguments: list[str], parser: ArgumentParser) -> tuple[str | None, list[str]]:
    """The study may come before, between or after Snakemake's options."""
    option = None  # the one whose values are being read
    for place, argument in enumerate(arguments):
        if argument.startswith("-") and not Path(argument).is_file():
            # In a group such as -nc, the last letter is the one that may take a value.
            name = argument if argument.startswith("--") else f"-{argument[-1]}"
            action = parser._option_string_actions.get(name)
            option = action if action and action.nargs != 0 else None
        elif _is_study(argument, option):
            return argument, arguments[:place] + arguments[place + 1 :]
        elif option and option.nargs in (None, "?"):
            option = None
    return None, arguments


def _is_study(argument: str, option: Action | None) -> bool:
    if option is None:
        return argument not in RULES
    if option.nargs is None or option.dest in ("configfile", "profile"):
        return False
    # The option takes any number of values, so the study must be told from them by its look.
    takes_rules = option.dest in ("forcerun", "until", "omit_from", "prioritize", "allowed_rules")
    is_bundled = argument in bundled_studies() and not (takes_rules and argument == "paper")
    return is_bundled or (argument.endswith(STUDY_SUFFIXES) and "=" not in argument)


def _require_writable(directory: Path) -> None:
    existing = nearest_existing(directory)
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UserError(
            f"cannot write in {existing.absolute()}, where Snakemake and the results would go. Run "
            "the command from another folder, or add '-d FOLDER'"
        )


def _with_defaults(arguments: list[str]) -> list[str]:
    # Ours come first, so that the user's own options override them.
    defaults = ["--workflow-profile", str(ROOT / "profiles" / "default")]
    if not any(map(SETS_CORES.fullmatch, arguments)) and _leaves_cores_open(arguments):
        defaults += ["--cores", os.environ.get("SLURM_CPUS_PER_TASK", "all")]
    if not any(map(WANTS_DETAIL.fullmatch, arguments)):
        defaults += ["--quiet", "rules", "progress", "host"]  # or they would bury our progress
    defaults += ["--snakefile", str(ROOT / "Snakefile")]
    return defaults + list(map(_with_profile_path, ["", *arguments], arguments))


def _leaves_cores_open(arguments: list[str]) -> bool:
    """A cluster's profile or executor must not be held to this machine's cores."""
    chosen = re.findall(r"--(?:profile|executor)[= ](\S+)", " ".join(arguments))
    return set(chosen) <= {"gpu", "local"} and "SNAKEMAKE_PROFILE" not in os.environ


def _with_profile_path(previous: str, argument: str) -> str:
    """Snakemake does not look for --profile beside the Snakefile."""
    flag, equals, name = argument.rpartition("=")
    bundled = ROOT / "profiles" / name
    if "--profile" in (previous, flag) and not Path(name).exists() and bundled.is_dir():
        return f"{flag}{equals}{bundled}"
    return argument
