-- Numbers the GPUs, steps and events to replay.
-- Makes: replayed_gpu, replayed_step, replayed_event
-- Needs: job/replay/gpus, job/replay/steps, summary/graph

-- One row an event of the shared steps.
CREATE VIEW shared_event AS
SELECT graph_event.* REPLACE (shared_step.turn AS turn)
FROM graph_event JOIN shared_step ON shared_step.gpu_id = graph_event.gpu_id AND sampled_turn = graph_event.turn;

-- One row a GPU.
CREATE TABLE replayed_gpu AS
WITH sampled AS (
    SELECT gpu_id, rank, device, stage, coalesce(turns, 0) AS turns, sum(events / turns) OVER () AS step_events
    FROM chosen_gpu
    LEFT JOIN (SELECT gpu_id, max(turn) AS turns, count(*) AS events FROM shared_event GROUP BY ALL) USING (gpu_id)
)
SELECT gpu_id, (row_number() OVER (ORDER BY rank, device) - 1)::INTEGER AS gpu, rank, stage,
    -- As many steps on each, and fewer in a large job.
    least(min(turns) OVER (), greatest(1, 250000 // step_events))::INTEGER AS turns
FROM sampled;

-- One row for each GPU and replayed step. With no events to replay, the last step says why.
CREATE TABLE replayed_step AS
SELECT graph_step.* EXCLUDE (turn)
FROM shared_step
JOIN replayed_gpu USING (gpu_id)
JOIN graph_step ON graph_step.gpu_id = shared_step.gpu_id AND graph_step.turn = sampled_turn
WHERE shared_step.turn <= greatest(turns, 1);

-- One row an event of those steps. `event` counts from 0 through one GPU after another.
CREATE TABLE replayed_event AS
SELECT (row_number() OVER (ORDER BY gpu, position) - 1)::INTEGER AS event, gpu, shared_event.*
FROM shared_event JOIN replayed_gpu USING (gpu_id)
WHERE turn <= turns;
