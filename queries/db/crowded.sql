-- Whether the tables are better compressed. Their analysis takes about three times their memory again,
-- and spilling costs far more than compressing.
SELECT sum(memory_usage_bytes + temporary_storage_bytes) > parse_formatted_bytes(current_setting('memory_limit')) / 4
FROM duckdb_memory();
