-- Launches and other calls that wait for the driver's lock, which a loader's blocking call holds on another thread.
-- Makes: loader_wait
-- Needs: rank/host/roles, rank/threads, store/schema, lib/gaps

-- One row for each long call that begins during such a one and ends with it, named after the loader's range.
CREATE TABLE loader_wait AS
WITH long_call AS MATERIALIZED (
    SELECT process_id, thread, name_id, start_ns, end_ns FROM host_call WHERE end_ns - start_ns >= long_gap_ns()
), holder AS (
    SELECT call.process_id, loading.name_id, call.start_ns, call.end_ns
    FROM (FROM long_call ANTI JOIN model_thread USING (process_id, thread)) call
    ASOF JOIN (FROM known_range WHERE role = 'data_loading') loading USING (process_id, thread, start_ns)
    WHERE call.end_ns <= loading.end_ns
)
SELECT own.process_id, holder.name_id, own.start_ns, own.end_ns
FROM (
    FROM long_call SEMI JOIN model_thread USING (process_id, thread)
    -- These may have waited for the GPU, as the loader's call did.
    ANTI JOIN (FROM call_role WHERE role IN ('sync', 'copy', 'allocator')) USING (name_id)
) own
ASOF JOIN holder ON holder.process_id = own.process_id AND own.end_ns >= holder.end_ns
WHERE holder.start_ns <= own.start_ns AND own.end_ns - holder.end_ns <= (own.end_ns - own.start_ns) / 50;
