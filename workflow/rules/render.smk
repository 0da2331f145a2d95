rule tables:
    """LaTeX tables."""
    input:
        pipeline.stamp,
        rules.summarise.output,
    output:
        report(
            pipeline.per_experiment("tables/{}.tex"),
            caption="../report/table.rst",
            category="Tables",
        ),
    log:
        cache.log("tables", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} draw tables >{log:q} 2>&1"


rule figures:
    """Figures, each as PDF and PNG."""
    input:
        pipeline.stamp,
        rules.summarise.output,
    output:
        bars=report(
            pipeline.per_experiment("figures/accuracy-{}.png"),
            caption="../report/bars.rst",
            category="Figures",
        ),
        accuracy=report(
            pipeline.per_experiment("figures/curves-accuracy-{}.png"),
            caption="../report/curves.rst",
            category="Figures",
        ),
        loss=report(
            pipeline.per_experiment("figures/curves-loss-{}.png"),
            caption="../report/curves.rst",
            category="Figures",
        ),
        partitions=report(
            pipeline.per_experiment("figures/partitions-{}.png"),
            caption="../report/partitions.rst",
            category="Figures",
        ),
    log:
        cache.log("figures", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} draw figures >{log:q} 2>&1"


rule page:
    """One self-contained HTML page."""
    input:
        pipeline.stamp,
        rules.figures.output,
    output:
        page=folder / "report.html",
    log:
        cache.log("page", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} draw page >{log:q} 2>&1"


rule paper:
    """The PDF."""
    input:
        pipeline.stamp,
        rules.tables.output,
        rules.figures.output,
    output:
        paper=folder / "paper.pdf",
    log:
        cache.log("paper", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} draw paper >{log:q} 2>&1"
