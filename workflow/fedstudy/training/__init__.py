"""Models, local training and evaluation. Imports torch, never flwr or snakemake."""
