# Lets `snakemake` find the workflow, and profiles/, from the top of the checkout.
include: "workflow/Snakefile"
