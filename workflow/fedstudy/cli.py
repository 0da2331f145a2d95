"""Compare federated-learning aggregation strategies.

fedstudy run [STUDY] [SNAKEMAKE ARGUMENTS]   run a study file or a bundled study (default: paper)
fedstudy run [STUDY] download                only fetch and decode its datasets
fedstudy run FOLDER                          draw a results folder again, without data or training
fedstudy init [NAME]                         print a bundled study to start from (default: quick)
fedstudy schema                              print a JSON Schema of the study file, for editors
"""

import re
import signal
import sys

from fedstudy.core.errors import UserError
from fedstudy.core.locations import ROOT, bundled_studies, bundled_study


def main() -> None:
    # Until jobs start there is nothing to tidy up, so Ctrl-C may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        match sys.argv[1:]:
            case ["run", *arguments] if arguments[:1] not in (["-h"], ["--help"]):
                from fedstudy.scheduling.command import run  # Snakemake is slow to import

                run(arguments)
            case ["init", *names] if len(names) <= 1 and names not in (["-h"], ["--help"]):
                print(_starting_point(*names), end="")
            case ["schema"]:
                print((ROOT / "workflow/schemas/study.schema.json").read_text("utf-8"), end="")
            case arguments:
                print(f"{__doc__}\nBundled studies: {', '.join(bundled_studies())}")
                sys.exit(0 if {"-h", "--help"} & set(arguments) else 2)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _starting_point(name: str = "quick") -> str:
    text = bundled_study(name).read_text(encoding="utf-8")
    # Without a name, a study takes its file's, so each copy gets a results folder of its own.
    text = re.sub(r"(?m)^name: .*\n", "", text)
    # A copy saved anywhere must still find the bundled plug-ins.
    return text.replace(": plugins/", f": {ROOT}/studies/plugins/")
