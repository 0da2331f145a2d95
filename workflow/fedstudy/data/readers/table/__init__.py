"""A table in a CSV, TSV or Parquet file, with a row for each example."""
