-- When a CUDA graph is being captured. Launches then add to the graph, and run no kernel.
-- Makes: graph_capture
-- Needs: rank/host/roles, store/schema

-- One row for each stretch from a capture's first call to its last. Other threads may launch into it.
CREATE TABLE graph_capture AS
WITH edge AS MATERIALIZED (
    FROM host_call JOIN (FROM call_role WHERE role IN ('capture', 'capture_end')) USING (name_id)
)
SELECT opening.process_id, opening.thread, opening.name_id, opening.start_ns, closing.end_ns
FROM (FROM edge WHERE role = 'capture_end') closing
ASOF JOIN (FROM edge WHERE role = 'capture') opening
    ON closing.process_id = opening.process_id AND closing.thread = opening.thread AND opening.start_ns <= closing.start_ns;
