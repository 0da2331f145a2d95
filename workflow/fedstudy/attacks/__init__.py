"""Simulated attacks, a file each."""
