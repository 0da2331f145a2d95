"""What the Snakefile needs to start jobs and to report on them."""
