-- The ranges named as warm-up, where there is something else to analyse.
-- Makes: any_warmup, only_warms_up, warmup_range
-- Needs: rank/host/roles, rank/steps/updates, rank/threads

-- One row a range. `until_ns` is the latest end of those that have begun by then.
CREATE TABLE any_warmup AS
SELECT process_id, start_ns, end_ns, max(end_ns) OVER (PARTITION BY process_id ORDER BY start_ns) AS until_ns
FROM known_range SEMI JOIN model_thread USING (process_id, thread)
WHERE role = 'warmup';

-- One row for each process that does all its training inside them.
CREATE TABLE only_warms_up AS
SELECT launch.process_id
FROM (FROM training_launch SEMI JOIN any_warmup USING (process_id) WHERE NOT is_update) launch
ASOF LEFT JOIN any_warmup warmup ON warmup.process_id = launch.process_id AND launch_ns >= start_ns
GROUP BY ALL
HAVING bool_and(coalesce(launch_ns <= until_ns, false));

-- One row for each range of the other processes.
CREATE TABLE warmup_range AS
FROM any_warmup ANTI JOIN only_warms_up USING (process_id);
