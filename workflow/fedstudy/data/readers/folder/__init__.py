"""A dataset given as image files in folders."""
