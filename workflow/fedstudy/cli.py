"""The `fedstudy` command. Each subcommand imports what it needs, so that --help is instant."""

import atexit
import gc
import json
import os
import re
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from bdb import BdbQuit
from collections.abc import Callable
from typing import Any

from fedstudy import __version__
from fedstudy.core.errors import UserError
from fedstudy.core.locations import ROOT, bundled_studies, bundled_study, study_file

SNAKEMAKE_OPTIONS = """\
Other arguments go to Snakemake. These matter most:
  -n                     only show what would run, and its time, memory and disk
  -c N, --cores N        use N cores, and so train N runs at once (default: all)
  --config KEY=VALUE...  override the study's keys, as in seeds=[0] device=cpu
  --profile slurm        submit each run to SLURM; --profile gpu uses this machine's GPUs
  download               only fetch and decode the datasets
  -R federate            train every run again
  --until RULE           stop after a rule, such as federate or summarise
  -d FOLDER              work in another folder
`snakemake --help` lists the rest."""
WHICH_STUDY = "a study file, a bundled study or a study's folder (default: the last one started)"


def main() -> None:
    # Until jobs start there is nothing to tidy up, so Ctrl-C may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = sys.argv[1:]
    if arguments[:1] != ["debug"]:  # which trains, and so may leave large tensors as garbage
        _collect_garbage_rarely()
    try:
        if arguments[:1] == ["run"] and not {"-h", "--help", "--version"} & set(arguments):
            from fedstudy.scheduling.command import run

            run(arguments[1:])
        else:
            options = _parser().parse_args(arguments)
            options.command(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and arguments[:1] == ["debug"]:
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _collect_garbage_rarely() -> None:
    """Searching the libraries' objects for garbage would take a quarter of a short command."""
    gc.set_threshold(500_000)  # more objects than Snakemake and a study make as they load
    atexit.register(gc.freeze)  # Python searches them all once more as it exits


def _parser() -> ArgumentParser:
    bundled = f"Bundled studies: {', '.join(bundled_studies())}"
    parser = ArgumentParser(
        prog="fedstudy",
        description="Compare federated-learning aggregation strategies.",
        epilog=f"Each command has its own --help. {bundled}",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, command: Callable[[Namespace], None] | None, does: str) -> ArgumentParser:
        own = commands.add_parser(name, help=does, description=f"{does[0].upper()}{does[1:]}.")
        own.set_defaults(command=command)
        return own

    run = add("run", None, "run a study, or draw a study's folder again without training")
    run.add_argument(
        "study", nargs="?", help="a file, a bundled study or a folder (default: paper)"
    )
    run.epilog, run.formatter_class = SNAKEMAKE_OPTIONS, RawDescriptionHelpFormatter
    for versioned in (parser, run):
        versioned.add_argument("--version", action="version", version=f"fedstudy {__version__}")

    status = add("status", _status, "show each run's round, latest score and time left")
    report = add("report", _report, "draw tables and figures from what has finished so far")
    for own in (status, report):
        own.add_argument("study", nargs="?", help=WHICH_STUDY)

    debug = add("debug", _debug, "do one run in this process, on your own files, and store nothing")
    debug.add_argument("study", help="a study file or a bundled study")
    for axis in ("strategy", "dataset", "distribution", "attack", "experiment"):
        debug.add_argument(f"--{axis}", metavar="LABEL", help="(default: the first)")
    debug.add_argument("--seed", type=_at_least(0), help="(default: the first)")
    debug.add_argument("--rounds", type=_at_least(1), help="(default: the experiment's)")
    debug.add_argument(
        "--point", type=_at_least(1), default=1, help="which combination of `tune` (default: 1)"
    )
    debug.add_argument("--pdb", action="store_true", help="open Python's debugger on an error")

    clean = add("clean", _clean, "show what takes space in the cache, and what no study needs")
    clean.add_argument("study", nargs="?", help="a results_dir, or a study (default: results)")
    clean.add_argument("--delete", action="store_true", help="delete what no study's folder needs")

    for own in (status, report, debug, clean):
        own.add_argument(
            "--config", nargs="+", default=[], metavar="KEY=VALUE", help="override the study's keys"
        )

    init = add("init", _init, "print a bundled study to start from")
    init.add_argument("name", nargs="?", default="quick", help="(default: quick)")
    init.epilog = bundled
    add("schema", _schema, "print a JSON Schema of the study file, for editors")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(typed: str) -> int:
        if int(typed) < least:
            raise ArgumentTypeError(f"must be {least} or more")
        return int(typed)

    return whole_number


def _overrides(options: Namespace) -> dict[str, Any]:
    if not options.config:
        return {}
    from snakemake.cli import parse_config

    try:
        return parse_config(options.config)
    except ValueError as error:
        raise UserError(
            f"--config takes KEY=VALUE, and the study goes before it. {error}"
        ) from None


def _status(options: Namespace) -> None:
    from fedstudy.commands.finding import find_study
    from fedstudy.commands.status import status_text

    print(status_text(find_study(options.study, _overrides(options))), flush=True)


def _report(options: Namespace) -> None:
    from fedstudy.commands.finding import find_study
    from fedstudy.commands.report import report

    print(report(find_study(options.study, _overrides(options))))


def _debug(options: Namespace) -> None:
    from fedstudy.planning.isolation import TRAINING_ENVIRONMENT

    os.environ.update(TRAINING_ENVIRONMENT)  # torch and Flower read these as they are imported
    from fedstudy.commands.debug import debug

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a debugger may want to catch it
    try:
        debug(study_file(options.study), _overrides(options), vars(options))
    except BdbQuit:
        sys.exit(1)
    except Exception as error:
        if options.pdb:
            import pdb

            print(f"{type(error).__name__}: {error}", file=sys.stderr)
            pdb.post_mortem(error.__traceback__)
        raise


def _clean(options: Namespace) -> None:
    from fedstudy.commands.clean import clean
    from fedstudy.commands.finding import results_dir_of

    print(clean(results_dir_of(options.study, _overrides(options)), delete=options.delete))


def _init(options: Namespace) -> None:
    text = bundled_study(options.name).read_text(encoding="utf-8")
    # Without a name, a study takes its file's, so each copy gets a results folder of its own.
    text = re.sub(r"(?m)^name: .*\n", "", text)

    def from_anywhere(name: re.Match[str]) -> str:
        return json.dumps(f"{ROOT}/studies/{name[0]}", ensure_ascii=False)  # quoted, as YAML allows

    # The copy must still find the bundled plug-ins and data.
    print(re.sub(r"(?<=: )(plugins|hospitals)/[\w.:]+", from_anywhere, text), end="")


def _schema(_: Namespace) -> None:
    print((ROOT / "workflow/schemas/study.schema.json").read_text("utf-8"), end="")
