"""Datasets and their partitions among clients."""
