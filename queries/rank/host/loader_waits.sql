-- Waits for a loader on another thread, which no call records. The GPU may be busy all the while.
-- Makes: loader_wait
-- Needs: rank/host/roles, rank/host/silences, rank/threads, store/schema, lib/gaps

-- One row for each silence of the model's threads that ends as such a loader's range does,
-- and for each of their calls that ends as a call of the loader's does: that held the driver's lock.
CREATE TABLE loader_wait AS
WITH loading AS MATERIALIZED (
    FROM known_range ANTI JOIN model_thread USING (process_id, thread) WHERE role = 'data_loading'
), long_call AS MATERIALIZED (
    SELECT process_id, thread, start_ns, end_ns FROM host_call WHERE end_ns - start_ns >= long_gap_ns()
), waited AS (
    SELECT own.process_id, own.start_ns, own.end_ns, loading.end_ns AS freed_ns
    FROM silence own
    ASOF JOIN loading ON loading.process_id = own.process_id AND own.end_ns >= loading.end_ns
    UNION ALL
    SELECT own.process_id, own.start_ns, own.end_ns, holder.end_ns
    FROM (FROM long_call SEMI JOIN model_thread USING (process_id, thread)) own
    ASOF JOIN (FROM long_call SEMI JOIN loading USING (process_id, thread)) holder
        ON holder.process_id = own.process_id AND own.end_ns >= holder.end_ns
    WHERE holder.start_ns <= own.start_ns
)
SELECT process_id, start_ns, end_ns FROM waited WHERE end_ns - freed_ns <= least(long_gap_ns(), (end_ns - start_ns) / 50);
