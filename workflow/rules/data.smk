rule download:
    """Only fetch and decode the study's datasets."""
    input:
        [cache.dataset(key) for key in pipeline.grid.sources],
    localrule: True


rule prepare_dataset:
    """Decode one dataset into arrays. Local, since compute nodes are often offline."""
    output:
        index=cache.dataset("{key}"),
    log:
        cache.log("prepare_dataset", "{key}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} prepare_dataset {wildcards.key} >{log:q} 2>&1"


rule partition:
    """Share one training set among clients."""
    input:
        lambda wildcards: ancient(pipeline.needs_of_partition(wildcards.key)),
    output:
        partition=cache.partition("{key}"),
    log:
        cache.log("partition", "{key}"),
    localrule: True
    conda:
        "../../envs/conda.yaml"
    params:
        job=pipeline.job,
    shell:
        "{params.job} partition {wildcards.key} >{log:q} 2>&1"
