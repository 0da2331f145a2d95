# Your site's settings. Only `federate` is submitted; the light rules run on the submit host.
set-resources:
  federate:
    # slurm_account: my-account
    slurm_partition: gpu
    gpu: 1 # implies device=cuda; 0 on a cluster without GPUs
    # gpu_model: h100
    # slurm_extra: "'-G a100-80gb:1'" # with gpu: 0, for a model whose name has a hyphen

executor: slurm
jobs: 50
local-cores: 2
retries: 2 # each with more memory and time, from the last checkpoint
latency-wait: 60
