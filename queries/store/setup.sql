-- Settings for every connection.

-- Results go to stdout, and DuckDB's own progress bar would mix with them.
SET enable_progress_bar = false;

-- Planning the narrower sorts takes more time than they save.
SET disabled_optimizers = 'compressed_materialization';
