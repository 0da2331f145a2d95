"""What the Snakefile needs to lay out jobs, start them and report on them."""
