"""Which tables and figures a study has, for the files, the PDF and the page alike."""

from functools import cached_property
from typing import TYPE_CHECKING

from fedstudy.analysis.results import Results
from fedstudy.render.companion_tables import companion_tables
from fedstudy.render.experiment import experiments
from fedstudy.render.formats.table import Table
from fedstudy.render.main_tables import main_table
from fedstudy.render.study_tables import claims_table, outside_tables, setup_table

if TYPE_CHECKING:
    from fedstudy.render.formats.canvas import Picture


class Contents:
    def __init__(self, results: Results) -> None:
        self.results, self.experiments = results, experiments(results)
        self.claims = results.optional("claims")
        self.setup = setup_table(results)
        self.claims_tables = [] if self.claims is None else [claims_table(results, self.claims)]
        self.main_tables = [main_table(one, self.experiments[0]) for one in self.experiments]
        self.outside_tables = [table for one in self.experiments for table in outside_tables(one)]
        self.companion_tables = [
            table for one in self.experiments for table in companion_tables(one)
        ]

    @property
    def tables(self) -> list[Table]:
        return [
            self.setup,
            *self.main_tables,
            *self.claims_tables,
            *self.outside_tables,
            *self.companion_tables,
        ]

    @cached_property
    def pictures(self) -> list["Picture"]:
        from fedstudy.render.companion_figures import (
            companion_pictures,  # seaborn is slow to import
        )
        from fedstudy.render.main_figures import main_pictures

        wholes = (
            whole
            for one in self.experiments
            for whole in (*main_pictures(one), *companion_pictures(one))
        )
        return [page for whole in wholes for page in whole.pages()]
