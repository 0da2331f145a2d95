"""From run records to summaries and statistics."""
