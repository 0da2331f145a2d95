rule collect:
    """Copy the study's results out of the cache. Its inputs are too many for a command line."""
    input:
        needed_records(),
        partitions=lambda _: ancient(study.partitions()),
        outdated=study.if_outdated("collect"),
    output:
        study.files("collect"),
    log:
        layout.log("collect"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} collect --output {output:q} >{log:q} 2>&1"


rule summarise:
    """Statistics over seeds, and the paper's claims where they apply."""
    input:
        results=rules.collect.output,
        outdated=study.if_outdated("summary"),
    output:
        reported("summary", "summary.csv", caption="summary", category="Tables"),
    log:
        layout.log("summarise"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} summarise --input {input.results:q} --output {output:q} >{log:q} 2>&1"
