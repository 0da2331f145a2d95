"""Flower's strategies and our corrections, one file per family."""
