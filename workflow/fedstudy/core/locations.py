"""Where the pipeline's own files are: in the checkout, or inside an installed wheel."""

from pathlib import Path

from fedstudy.core.errors import UserError, suggest

PACKAGE = Path(__file__).resolve().parents[1]
# Wheels and job snapshots carry a copy of the checkout's top level inside the package.
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
REFERENCE = ROOT / "results" / "reference"
SPECIFICATIONS = ROOT / "results" / "specifications"
PUBLISHED = (REFERENCE, SPECIFICATIONS)  # the project's own results, which no command writes to
STUDY_VARIABLE = "FEDSTUDY_STUDY"  # through which the command line tells the Snakefile of the study


def bundled_studies() -> dict[str, Path]:
    studies = {path.stem: path for path in sorted((ROOT / "studies").glob("*.yaml"))}
    return {"paper": ROOT / "config.yaml", **studies}


def bundled_study(name: str) -> Path:
    studies = bundled_studies()
    if name not in studies:
        raise UserError(f"'{name}' is neither a file nor a bundled study. {suggest(name, studies)}")
    return studies[name]


def study_file(typed: str) -> Path:
    return Path(typed) if Path(typed).is_file() else bundled_study(typed)
