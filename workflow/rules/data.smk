rule download:
    """Only fetch and decode the study's datasets."""
    input:
        lambda _: study.datasets(),
    localrule: True


rule prepare_dataset:
    """Decode one dataset into arrays. It runs here, since compute nodes are often offline."""
    output:
        layout.dataset("{dataset}"),
    log:
        layout.log("prepare_dataset", "{dataset}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
        title=lambda wildcards: study.dataset_job(wildcards).title,
    message:
        "{params.title}"
    shell:
        "{params.job} prepare_dataset --output {output:q} >{log:q} 2>&1"


rule partition:
    """Share one training set among clients."""
    input:
        lambda wildcards: ancient(study.dataset_of(study.partition_job(wildcards))),
    output:
        layout.partition("{partition}"),
    log:
        layout.log("partition", "{partition}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=study.launcher,
        title=lambda wildcards: study.partition_job(wildcards).title,
    message:
        "{params.title}"
    shell:
        "{params.job} partition --input {input:q} --output {output:q} >{log:q} 2>&1"
