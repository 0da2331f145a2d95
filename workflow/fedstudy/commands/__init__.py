"""The commands beside `fedstudy run`, a file for each."""
