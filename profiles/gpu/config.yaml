# One machine or one allocation: a run per core, spread over all visible GPUs.
set-resources:
  federate:
    gpu: 1 # implies device=cuda
