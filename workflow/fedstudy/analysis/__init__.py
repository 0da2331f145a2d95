"""From run records to summaries, statistics and claims."""
