rule tables:
    """LaTeX tables, as floats and bare."""
    input:
        summary=rules.summarise.output,
        outdated=study.if_outdated("tables"),
    output:
        reported("tables", "*.tex", caption="table", category="Tables"),
    log:
        layout.log("tables"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} tables --input {input.summary:q} --output {output:q} >{log:q} 2>&1"


rule figures:
    """Figures as PDF, PNG and SVG, and at one column's width."""
    input:
        summary=rules.summarise.output,
        outdated=study.if_outdated("figures"),
    output:
        reported_figures(),
    log:
        layout.log("figures"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    threads: 4
    params:
        job=study.launcher,
    shell:
        "{params.job} figures --input {input.summary:q} --output {output:q} "
        "--cores {threads} >{log:q} 2>&1"


rule page:
    """One self-contained HTML page."""
    input:
        figures=rules.figures.output,
        outdated=study.if_outdated("page"),
    output:
        study.files("page"),
    log:
        layout.log("page"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} page --input {input.figures:q} --output {output:q} >{log:q} 2>&1"


rule paper:
    """The PDF."""
    input:
        drawn=[*rules.tables.output, *rules.figures.output],
        outdated=study.if_outdated("paper"),
    output:
        study.files("paper"),
    log:
        layout.log("paper"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} paper --input {input.drawn:q} --output {output:q} >{log:q} 2>&1"
