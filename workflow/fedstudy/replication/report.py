"""What a study's folder and report gain when the study holds the paper's grid."""

import pandas as pd

from fedstudy.analysis.results import Results
from fedstudy.render.contents import Additions
from fedstudy.replication.claims_table import (
    claims_headline,
    claims_table,
    judge_claims,
    untested_claims,
)  # fmt: skip
from fedstudy.replication.original_form import OriginalForm
from fedstudy.replication.reference import reference_tables
from fedstudy.replication.roles import candidate_experiments, find_roles
from fedstudy.replication.specification_report import SpecificationReport
from fedstudy.replication.specifications import judge_specifications


def judge(runs: pd.DataFrame, results: Results) -> dict[str, pd.DataFrame]:
    """The content of claims.csv or specifications.csv, by name. `runs` is what `per_run` gives."""
    study = results.study
    if len(results.missing):  # a claim is about all of its cells
        return {}
    if roles := find_roles(study):
        return {"claims": judge_claims(runs, roles)}
    if candidate_experiments(study):
        return {"specifications": judge_specifications(runs, study)}
    return {}


def additions(results: Results) -> Additions:
    """Reads the file that `judge` gave."""
    if len(results.missing):
        return Additions()
    outside = reference_tables(results)
    if roles := find_roles(results.study):
        claims = results.read("claims")
        finding = (claims_headline(claims), untested_claims(claims))
        form = OriginalForm(results, roles)
        tables = [claims_table(claims), *map(form.table, form.recut)]
        return Additions([finding], tables, outside_tables=outside)
    if candidate_experiments(results.study):
        report = SpecificationReport(results.read("specifications"), results.study)
        return Additions([report.finding()], [report.table()], [report.picture()], outside)
    return Additions(outside_tables=outside)
