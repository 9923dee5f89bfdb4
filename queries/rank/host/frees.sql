-- Freeing device memory first waits for all the GPU's work.
-- Makes: frees_memory, free_wait
-- Needs: rank/host/names, rank/threads, rank/work, store/schema

CREATE OR REPLACE MACRO frees_memory(name) AS name IN ('cudaFree', 'hipFree', 'cuMemFree');

-- One row for each such call in which work ends, until the last of it does.
CREATE TABLE free_wait AS
WITH free AS MATERIALIZED (
    SELECT process_id, start_ns, end_ns
    FROM host_call
    SEMI JOIN (FROM name_meaning WHERE kind = 'call' AND frees_memory(text)) USING (name_id)
    SEMI JOIN model_thread USING (process_id, thread)
)
SELECT free.process_id, free.start_ns, done.end_ns
FROM free
ASOF JOIN (SELECT process_id, end_ns FROM work SEMI JOIN free USING (process_id) WHERE is_model_work) done
    ON done.process_id = free.process_id AND free.end_ns >= done.end_ns
WHERE done.end_ns > free.start_ns;
