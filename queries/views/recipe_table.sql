-- A table that a recipe has just written.
FROM read_parquet($path, hive_partitioning = false);
