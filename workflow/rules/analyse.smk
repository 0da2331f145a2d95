from fedstudy.replication.roles import find_roles


rule stamp:
    """The one file named by the plan's hash, on which every later rule depends."""
    output:
        stamp=pipeline.stamp,
    log:
        cache.log("stamp", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} stamp {output.stamp:q} >{log:q} 2>&1"


rule collect:
    """Copy the study's results out of the cache, so that its folder stands alone."""
    input:
        stamp=pipeline.stamp,
        runs=[cache.record(run) for run in pipeline.grid.runs],
        partitions=[cache.partition(key) for key in pipeline.grid.partitions],
    output:
        rounds=folder / "rounds.csv",
        runs=folder / "runs.csv",
        partitions=folder / "partitions.csv",
        study=folder / "study.yaml",
    log:
        cache.log("collect", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    message:
        "Collecting the runs."
    shell:
        "{params.job} collect >{log:q} 2>&1"


rule summarise:
    """Statistics over seeds, and the paper's claims where they apply."""
    input:
        pipeline.stamp,
        rules.collect.output,
    output:
        summary=report(folder / "summary.csv", caption="../report/summary.rst", category="Tables"),
        overview=folder / "overview.txt",
        claims=[folder / "claims.csv"] if find_roles(pipeline.plan.study) else [],
    log:
        cache.log("summarise", pipeline.name),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} draw summary >{log:q} 2>&1"
