"""Everything that is about the one paper, arXiv:2605.11010."""
