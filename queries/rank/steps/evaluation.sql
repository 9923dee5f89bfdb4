-- Cuts ranges that only evaluate off the start or the end of the steps that hold them.
-- Makes: evaluation_range, host_step
-- Needs: rank/host/roles, rank/steps/split, rank/steps/updates, rank/threads, lib/progress
-- Needs: lib/time

-- One row for each outermost such range in a step, with that step's bounds once they are gone.
CREATE TABLE evaluation_range AS
WITH named AS (
    SELECT process_id, name_id, start_ns, end_ns
    FROM known_range SEMI JOIN model_thread USING (process_id, thread)
    WHERE role = 'evaluation'
), outermost AS (
    FROM training_in(named, training_launch, weight_update)
    WHERE matmuls > 0 AND backward + updates = 0
    QUALIFY end_ns > coalesce(max(end_ns) OVER (
        PARTITION BY process_id ORDER BY start_ns, end_ns DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ), before_everything())
), whole AS (
    SELECT process_id, start_ns, end_ns FROM split_step SEMI JOIN named USING (process_id) WHERE updates > 0
), placed AS (
    SELECT own.*, step.start_ns AS step_start_ns, step.end_ns AS step_end_ns, step.matmuls AS step_matmuls,
        own.updates_before = step.updates_before AS leads
    FROM outermost own
    ASOF JOIN training_in(whole, training_launch, weight_update) step
        ON step.process_id = own.process_id AND own.start_ns >= step.start_ns
    JOIN (SELECT process_id AS counted_id, count(*) AS steps FROM whole GROUP BY ALL) ON counted_id = own.process_id
    WHERE own.start_ns < step.end_ns
    -- What comes before every update feeds it, as a teacher or PPO's evaluate_actions does.
    QUALIFY count(DISTINCT step.start_ns) FILTER (leads) OVER (PARTITION BY own.process_id, name_id) < greatest(2, steps)
), held AS (
    SELECT process_id, name_id, own.start_ns AS own_start_ns, own.end_ns AS own_end_ns, step_start_ns, step_end_ns,
        coalesce(max(own.end_ns) FILTER (leads) OVER in_step, step_start_ns) AS start_ns,
        coalesce(min(own.start_ns) FILTER (NOT leads) OVER in_step, step_end_ns) AS end_ns,
        step_matmuls - sum(matmuls) OVER in_step AS training_matmuls
    FROM placed own
    WINDOW in_step AS (PARTITION BY process_id, step_start_ns)
)
SELECT process_id, name_id, own_start_ns, own_end_ns, step_start_ns, step_end_ns, start_ns, end_ns
FROM training_in(held, training_launch, weight_update)
WHERE matmuls = training_matmuls AND forward > 0;

-- One row a step, on the host's clock.
CREATE TABLE host_step AS
SELECT step.* REPLACE (coalesce(cut.start_ns, step.start_ns) AS start_ns, coalesce(cut.end_ns, step.end_ns) AS end_ns)
FROM split_step step
LEFT JOIN (SELECT DISTINCT process_id, step_start_ns, start_ns, end_ns FROM evaluation_range) cut
    ON cut.process_id = step.process_id AND step_start_ns = step.start_ns;
