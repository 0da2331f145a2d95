# How the Snakemake workflow catalogue shows this workflow.
usage:
  mandatory-flags:
    desc: The study is read by fedstudy's own loader, and a run's key decides when it is redone.
    flags: --configfile config.yaml --rerun-triggers mtime --nolock
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
