rule federate:
    """One run. Its checkpoints are not declared, or Snakemake would delete them on a retry."""
    input:
        lambda w: ancient(pipeline.needs_of_run(f"{w.key}/{w.rounds}")),
    output:
        record=cache.record("{key}/{rounds}"),
    log:
        cache.log("federate", "{key}/{rounds}"),
    conda:
        "../../envs/conda.yaml"
    threads: 1
    resources:
        gpu=0,
        mem_mb=lambda w, attempt: pipeline.memory_mb(f"{w.key}/{w.rounds}", attempt),
        runtime=lambda w, attempt: pipeline.minutes(f"{w.key}/{w.rounds}", attempt),
    params:
        job=pipeline.job,
    shell:
        "{params.job} federate {wildcards.key}/{wildcards.rounds} {resources.gpu} >{log:q} 2>&1"
