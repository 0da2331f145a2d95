# Lets `snakemake` find the workflow, and profiles/, from the top of the checkout.
include: "workflow/Snakefile"


workflow.default_target = "all"  # an included file cannot set it
