"""From a study to the jobs that carry it out."""
