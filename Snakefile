import os
import sys

# A cluster job takes the package from its snapshot, whatever has been edited since.
snapshot = None if workflow.is_main_process else os.getenv("FEDSTUDY_CODE")
sys.path.insert(0, snapshot or os.path.join(workflow.basedir, "workflow"))

from fedstudy.scheduling.pipeline import Pipeline

pipeline = Pipeline(workflow)
cache, folder = pipeline.cache, pipeline.folder


report: "workflow/report/study.rst"


include: "workflow/rules/data.smk"
include: "workflow/rules/federate.smk"
include: "workflow/rules/analyse.smk"
include: "workflow/rules/render.smk"


onstart:
    pipeline.start()


onerror:
    pipeline.report_failures()


rule all:
    default_target: True
    input:
        runs=rules.collect.input.runs,
        stamp=pipeline.stamp,
        outputs=[*rules.summarise.output, *rules.tables.output, *rules.figures.output],
        page=rules.page.output,
        paper=rules.paper.output if pipeline.has_latex else [],
    message:
        "The study is complete."
