-- One typical step of each GPU and of its host, sampled at even instants so that its size is fixed.
-- Makes: timeline
-- Needs: rank/host/blocking, rank/host/roles, rank/idle/causes, rank/idle/spans, rank/phases
-- Needs: rank/slices, rank/threads, store/schema, summary/steps, lib/gaps, lib/owners, lib/samples
-- Parameters: $samples

-- One row a GPU: its middle step, which is the same on every rank as far as possible.
CREATE TABLE typical_step AS
SELECT gpu_id, process_id, step, start_ns AS origin_ns, end_ns - start_ns AS span_ns, $samples::INTEGER AS samples
FROM step JOIN used_gpu USING (gpu_id)
QUALIFY row_number() OVER (PARTITION BY gpu_id ORDER BY start_ns) = count(*) OVER (PARTITION BY gpu_id) // 2 + 1;

-- One row for each sample at which the host was recorded. The first state that applies has it.
CREATE TABLE host_sample AS
WITH state AS (
    SELECT process_id, start_ns, end_ns, if(reason = 'queue', 'q', 's') AS letter FROM blocked_call
    UNION ALL
    SELECT lane, start_ns, end_ns, CASE role WHEN 'checkpoint' THEN 'k' ELSE role[1] END FROM cause_span
    UNION ALL
    -- As when another thread's copy holds the driver's lock. Launching a graph is work, however long.
    SELECT process_id, start_ns, end_ns, 'l'
    FROM (FROM host_call WHERE end_ns - start_ns >= long_gap_ns()) SEMI JOIN model_thread USING (process_id, thread)
    ANTI JOIN (FROM call_role WHERE role = 'graph') USING (name_id)
    UNION ALL
    -- A loader with no range of its own shows only in the gap that it leaves.
    SELECT process_id, start_ns, end_ns, 'd' FROM idle_span JOIN typical_step USING (gpu_id, step)
    WHERE cause = 'data_loading'
    UNION ALL
    SELECT process_id, start_ns, end_ns, left(phase::VARCHAR, 1) FROM phase_span
    UNION ALL
    SELECT process_id, min(start_ns), max(end_ns), 'h'
    FROM (
        SELECT process_id, thread, start_ns, end_ns FROM host_call
        UNION ALL SELECT process_id, thread, start_ns, end_ns FROM host_range
    )
    SEMI JOIN model_thread USING (process_id, thread)
    GROUP BY process_id
)
SELECT gpu_id, sample, arg_min(letter, strpos('sqpckgadlofbh', letter)) AS host
FROM (
    SELECT gpu_id, letter, unnest(samples_in(start_ns, end_ns, origin_ns, span_ns, samples)) AS sample
    FROM state JOIN typical_step USING (process_id)
    -- Without its calls, a host that waits cannot be told from one that works.
    SEMI JOIN (SELECT DISTINCT process_id FROM host_call) USING (process_id)
    WHERE end_ns > origin_ns AND start_ns < origin_ns + span_ns
)
GROUP BY ALL;

-- Each string has a character a sample, as docs/json.md describes. `idle` names one of `idle_causes`.
-- One row a GPU.
CREATE TABLE timeline AS
WITH owned AS (
    SELECT gpu_id, sample, min(enum_code(owner))::VARCHAR AS digit, bool_or(is_comm(owner)) AS comm
    FROM (
        SELECT gpu_id, owner, unnest(samples_in(start_ns, end_ns, origin_ns, span_ns, samples)) AS sample
        FROM slice JOIN typical_step USING (gpu_id, step)
    )
    GROUP BY ALL
), idled AS (
    SELECT *, sample_letter(dense_rank() OVER (PARTITION BY gpu_id ORDER BY cause)) AS idle
    FROM (
        SELECT gpu_id, cause, unnest(samples_in(start_ns, end_ns, origin_ns, span_ns, samples)) AS sample
        FROM idle_span JOIN typical_step USING (gpu_id, step)
    )
)
SELECT gpu_id, step, origin_ns, span_ns,
    string_agg(coalesce(digit, '.'), '' ORDER BY sample) AS owners,
    string_agg(if(comm, '1', '.'), '' ORDER BY sample) AS comm,
    string_agg(coalesce(host, '.'), '' ORDER BY sample) AS host,
    string_agg(coalesce(idle, '.'), '' ORDER BY sample) AS idle,
    list_sort(list_distinct(list(cause))) AS idle_causes
FROM (SELECT *, unnest(range(samples)) AS sample FROM typical_step)
LEFT JOIN owned USING (gpu_id, sample)
LEFT JOIN idled USING (gpu_id, sample)
LEFT JOIN host_sample USING (gpu_id, sample)
GROUP BY ALL;
