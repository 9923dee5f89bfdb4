-- Waits that an operator implies. One that spreads its kernels over streams, as cuDNN's RNNs do, still
-- acts as if on the caller's stream: after what came before it, and before what follows.
-- Makes: fork_wait
-- Needs: rank/graph/sample, lib/gaps, lib/owners

-- One row for each activity (`number`) and one that it waits for (`source`).
CREATE TABLE fork_wait AS
WITH compute AS (
    SELECT gpu_id, number, stream, start_ns, end_ns,
        operator_range_id IS NOT NULL AND min(stream) OVER operator != max(stream) OVER operator AS is_forked,
        -- A group is such an operator's kernels, or else a single kernel.
        if(is_forked, min(number) OVER operator, number) AS group_start
    FROM sampled_work
    WHERE is_compute(owner)
    WINDOW operator AS (PARTITION BY gpu_id, operator_range_id)
), branch AS MATERIALIZED (
    SELECT gpu_id, stream, is_forked, min(number) AS first, max(number) AS last,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        dense_rank() OVER (PARTITION BY gpu_id ORDER BY group_start) AS nth,
        row_number() OVER (PARTITION BY gpu_id, group_start ORDER BY sum(end_ns - start_ns) DESC, stream) = 1 AS is_longest
    FROM compute
    GROUP BY gpu_id, group_start, stream, is_forked
), ended AS (
    SELECT gpu_id, stream, is_forked, is_longest, last, end_ns, nth FROM branch
    UNION ALL
    -- The steps repeat, so the last group also comes before the first.
    SELECT gpu_id, stream, is_forked, is_longest, 0, awaitable.end_ns, 0
    FROM (FROM branch QUALIFY nth = max(nth) OVER (PARTITION BY gpu_id))
    JOIN (FROM awaitable WHERE number = 0) awaitable USING (gpu_id, stream)
)
SELECT later.gpu_id, later.first AS number, earlier.last AS source, earlier.stream AS source_stream
FROM branch later
JOIN ended earlier ON earlier.gpu_id = later.gpu_id AND earlier.nth = later.nth - 1
WHERE (later.is_forked OR earlier.is_forked) AND earlier.stream != later.stream
    -- Every pair would be too many where there are dozens of streams.
    AND (later.is_longest OR earlier.is_longest)
    AND earlier.last < later.first AND may_follow(earlier.end_ns, later.start_ns);
