-- The window by the user's own code.
-- Makes: context, kernel_context, idle_context
-- Needs: rank/activity_time, rank/context/spans, rank/idle/spans, rank/operators/costs, lib/keys
-- Needs: lib/owners, lib/phases

-- One row for each distinct module, source line and range together.
CREATE TABLE context AS
SELECT DISTINCT context_id, unnest(place) FROM context_span WHERE context_id IS NOT NULL;

-- One row for each GPU, phase, kernel and context. Communication has its own tables.
CREATE TABLE kernel_context AS
WITH grouped AS (
    SELECT gpu_id, training_phase, range_name, name_id, operator_id, work_kind, cost_id, tag, context_id,
        sum(owned_ns) AS owned_ns
    FROM activity_time
    WHERE step IS NOT NULL AND NOT is_comm(owner)
    GROUP BY ALL
)
SELECT gpu_id, shown_phase(range_name, training_phase) AS phase, training_phase::VARCHAR AS training_phase,
    kernel_key(name_id, operator_id, work_kind, description, tag) AS kernel_id, operator_id, context_id, owned_ns
FROM grouped LEFT JOIN operator_cost USING (cost_id)
WHERE owned_ns > 0;

-- One row for each GPU, phase, cause, host activity and context.
CREATE TABLE idle_context AS
SELECT gpu_id, phase::VARCHAR AS training_phase, cause, name_id, operator_id, context_id,
    sum(end_ns - start_ns)::BIGINT AS ns
FROM idle_place
GROUP BY ALL;
