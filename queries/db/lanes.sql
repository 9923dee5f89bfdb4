-- How many query files to run at once. Few are ever ready together. Over tables that nearly fill
-- the memory, one statement keeps every thread busy, and two would starve one another.
-- Parameters: $cores
SELECT CASE
    -- Tables go to disk because they would not fit, and duckdb_memory() does not count them there.
    WHEN (SELECT path IS NOT NULL FROM duckdb_databases() WHERE database_name = current_database()) THEN 1
    WHEN sum(memory_usage_bytes + temporary_storage_bytes) < parse_formatted_bytes(current_setting('memory_limit')) / 2
    THEN least(coalesce($cores, current_setting('threads')), 4) ELSE 1
END AS lanes
FROM duckdb_memory();
