rule estimate:
    """Train a model for a few steps, to learn how much memory and time its runs need."""
    input:
        lambda wildcards: ancient(study.dataset_of(study.estimate_job(wildcards))),
    output:
        layout.estimate("{estimate}"),
    log:
        layout.log("estimate", "{estimate}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
        title=lambda wildcards: study.estimate_job(wildcards).title,
    message:
        "{params.title}"
    shell:
        "{params.job} estimate --input {input:q} --output {output:q} >{log:q} 2>&1"


rule federate:
    """Train and test one run. Its key is in its name, so its inputs' times do not matter."""
    input:
        lambda wildcards: ancient(study.inputs_of_run(wildcards)),
    output:
        record=layout.record("{run}"),
        model=layout.model("{run}"),
    log:
        layout.log("federate", "{run}"),
    priority: lambda wildcards: study.priority(wildcards)
    conda:
        "../../envs/conda.yaml"
    threads: 1
    resources:
        gpu=0,
        mem_mb=lambda wildcards, attempt: study.needs(wildcards).memory_mb * attempt,
        runtime=lambda wildcards, attempt: study.needs(wildcards).minutes * attempt,
    params:
        job=study.launcher,
        title=lambda wildcards: study.run_job(wildcards).title,
    message:
        "{params.title}"
    shell:
        "{params.job} federate --input {input:q} --output {output.record:q} "
        "--gpus {resources.gpu} >{log:q} 2>&1"


checkpoint tune:
    """With `tuning_seeds`, choose one strategy's settings. Only then are its other runs known."""
    input:
        lambda wildcards: study.tuning_records(wildcards),
    output:
        study.tuning_choice("{strategy}"),
    log:
        layout.log("tune", "{strategy}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
    shell:
        "{params.job} tune --input {input:q} --output {output:q} >{log:q} 2>&1"
