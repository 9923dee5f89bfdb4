-- The GPUs of the job: one capture of each rank, with its window.
-- Makes: capture, gpu, unselected_gpu
-- Needs: summary/gpus, summary/steps, lib/keys, lib/time

-- One row a process. `left_out` is 'duplicate_rank', 'other_job' or 'untrained_capture' unless it is of the latest run.
CREATE TABLE capture AS
WITH seen AS (
    SELECT process_id, input_of(process_id) AS input,
        any_value(COLUMNS(['path', 'rank', 'world_size', 'host', 'pid', 'trains', 'first_number', 'last_number'])),
        bool_or(communicates) AS communicates,
        min(first_ns) + any_value(epoch_ns) AS first_ns, max(last_ns) + any_value(epoch_ns) AS last_ns,
        {'wall': max(last_ns) + coalesce(any_value(epoch_ns), 0), 'id': process_id} AS recency
    FROM gpu_seen
    -- So --steps can choose among a rank's captures.
    WHERE input_of(process_id) IN (SELECT input_of(process_id) FROM gpu_seen WHERE NOT is_unselected)
    GROUP BY process_id
), untrained AS (
    -- Lightning writes a trace for each of its loops, and those that evaluate come last.
    FROM seen QUALIFY NOT trains AND pid IS NOT NULL AND bool_or(trains) OVER (PARTITION BY host, pid, rank)
), ordered AS (
    SELECT *,
        row_number() OVER (PARTITION BY rank ORDER BY recency DESC) AS of_rank,
        lag(first_ns) OVER same_process AS later_first_ns,
        lag(last_ns) OVER same_process AS later_last_ns,
        -- A trace beside a compressed file of the same name is one rank's, whatever they hold.
        arg_max(path, recency) OVER (PARTITION BY regexp_replace(path, '\.(gz|zstd?|xz|bz2)$', '')) AS latest_path,
        arg_max(first_ns, last_ns) OVER () - last_ns AS age_ns,
        arg_max(input, recency) OVER () AS newest_input,
        arg_max(world_size, recency) OVER () AS newest_world_size,
        arg_max_null(host, recency) OVER () AS newest_host,
        arg_max_null(first_number, recency) OVER () AS newest_first_number
    FROM seen ANTI JOIN untrained USING (process_id)
    WINDOW same_process AS (PARTITION BY host, pid ORDER BY recency DESC)
), repeated AS (
    SELECT *, path != latest_path OR coalesce(CASE
        WHEN rank IS NOT NULL THEN of_rank > 1
        -- With no rank stated, a rank is a process.
        ELSE last_ns <= later_first_ns OR first_ns = later_first_ns AND last_ns = later_last_ns
    END, false) AS is_repeat
    FROM ordered
)
SELECT process_id, path, rank, first_ns, last_ns, world_size IS NOT DISTINCT FROM newest_world_size AS is_of_same_size, CASE
    WHEN is_repeat THEN 'duplicate_rank'
    WHEN input = newest_input THEN NULL
    WHEN world_size != newest_world_size THEN 'other_job'
    WHEN age_ns > CASE
        WHEN rank IS NOT NULL THEN ranks_apart_ns()
        WHEN communicates OR host != newest_host THEN captures_apart_ns()
        ELSE 0
    END THEN 'other_job'
    -- It is left from an earlier cycle of the profiler.
    WHEN age_ns > 0 AND last_number < newest_first_number THEN 'other_job'
    -- It ran beside captures that have been superseded, and holds no later steps than they do.
    WHEN age_ns > 0 AND first_ns < max(last_ns) FILTER (is_repeat AND age_ns > 0) OVER ()
        AND (first_number > max(last_number) FILTER (is_repeat AND age_ns > 0) OVER ()) IS NOT TRUE THEN 'other_job'
END AS left_out
FROM repeated
UNION ALL
SELECT process_id, path, rank, first_ns, last_ns, false, 'untrained_capture' FROM untrained;

-- One row an analysed GPU.
CREATE TABLE gpu AS
WITH windowed AS (
    SELECT gpu_id, any_value(source) AS source, sum(steps)::BIGINT AS steps,
        sum(end_ns - start_ns)::BIGINT AS window_ns, min(start_ns) AS window_start_ns
    FROM step SEMI JOIN (FROM gpu_seen JOIN capture USING (process_id) WHERE left_out IS NULL) USING (gpu_id)
    GROUP BY gpu_id
    -- Figures for a step cannot mix with a GPU whose steps are unknown.
    QUALIFY sum(steps) IS NOT NULL OR count(sum(steps)) OVER () = 0
), ranked AS (
    SELECT process_id, coalesce(
        rank,
        coalesce(max(rank) OVER (), -1) + count(*) FILTER (rank IS NULL) OVER (
            ORDER BY input_of(process_id), first_device, process_id ROWS UNBOUNDED PRECEDING
        )
    )::INTEGER AS rank, rank IS NOT NULL AS is_rank_stated
    FROM capture
    JOIN (SELECT process_id, min(device) AS first_device FROM gpu_seen GROUP BY ALL) USING (process_id)
    WHERE left_out IS NULL
)
SELECT gpu_seen.* EXCLUDE (rank), ranked.* EXCLUDE (process_id), windowed.* EXCLUDE (gpu_id)
FROM gpu_seen JOIN ranked USING (process_id) JOIN windowed USING (gpu_id);

-- One row for each GPU of that run to which --steps leaves no step.
CREATE TABLE unselected_gpu AS
WITH kept AS (
    SELECT process_id, capture.first_ns, capture.last_ns, capture.rank, host, pid
    FROM capture JOIN gpu_seen USING (process_id)
    WHERE left_out IS NULL
)
SELECT min(gpu_id) AS gpu_id
FROM gpu_seen seen, (SELECT min(first_ns) AS run_first_ns, max(last_ns) AS run_last_ns FROM kept)
WHERE is_unselected AND (
    process_id IN (SELECT process_id FROM kept)
    -- A file of its own is another rank's if it is of the same time, and of another process.
    OR process_id NOT IN (SELECT process_id FROM capture)
        AND epoch_ns + first_ns < run_last_ns AND epoch_ns + last_ns > run_first_ns
        AND hash(rank, host, pid) NOT IN (SELECT hash(rank, host, pid) FROM kept)
)
GROUP BY rank, host, pid, device;
