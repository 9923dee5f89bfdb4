-- Chooses the GPUs to replay.
-- Makes: chosen_gpu
-- Needs: job/blame, job/gpus, job/stages, summary/owners
-- Parameters: $most_gpus, $named_ranks

-- One row a GPU. A pipeline is replayed whole or not at all. Half of the places go to the slowest,
-- and the rest to GPUs picked blindly, which stand for the others.
CREATE TABLE chosen_gpu AS
WITH member AS (
    SELECT gpu_id, rank, device, stage, steps, coalesce(pipeline_id, hash(gpu_id)) AS unit, blamed_ns, work_ns
    FROM gpu
    LEFT JOIN gpu_stage USING (gpu_id)
    LEFT JOIN (SELECT root_id AS gpu_id, sum(ns) AS blamed_ns FROM blamed_wait GROUP BY ALL) USING (gpu_id)
    LEFT JOIN (SELECT gpu_id, sum(ns) AS work_ns FROM owner_time WHERE owner != 'comm_exposed' GROUP BY ALL) USING (gpu_id)
), ranked AS (
    SELECT unit, count(*) AS size, bool_or(list_contains($named_ranks::INTEGER[], rank)) AS is_named, min(rank) AS rank,
        sum(count(*)) OVER (
            ORDER BY round(sum(blamed_ns)) DESC NULLS LAST, max(work_ns) DESC, min(rank) ROWS UNBOUNDED PRECEDING
        ) - size AS slower
    FROM member
    GROUP BY unit
), chosen AS (
    FROM ranked
    QUALIFY is_named OR slower = 0 OR sum(size) OVER (
        ORDER BY least(slower, $most_gpus // 2), hash(rank), unit ROWS UNBOUNDED PRECEDING
    ) <= $most_gpus
)
SELECT gpu_id, rank, device, stage, steps FROM member SEMI JOIN chosen USING (unit);
