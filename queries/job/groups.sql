-- Puts each collective in a process group, and says what kind of parallelism the group serves.
-- Makes: grouped_collective
-- Needs: job/gpus, job/groups/described, job/groups/use, summary/communication
-- Parameters: $job_gpus, $ep, $pp, $cp, $layout_given, $tp, $dp

-- One row a communication kernel.
CREATE TABLE grouped_collective AS
WITH whole_job_gradient AS (
    -- Where all GPUs average their gradients, all hold the same layers.
    FROM described_collective SEMI JOIN (FROM collective_time WHERE training_phase = 'backward') USING (gpu_id, activity_id)
    WHERE kind IN ('all_reduce', 'reduce_scatter') AND group_size = $job_gpus AND (uses_ddp OR serves_fsdp)
), within_a_stage AS (
    -- Stages share no large sums, except that two or three may hold copies of the embedding.
    SELECT own.group_id
    FROM (SELECT *, count(*) OVER (PARTITION BY group_id) AS traced FROM group_use WHERE main_kind = 'send_recv') own
    JOIN (FROM group_use WHERE sums_tensors AND size >= 4) sums USING (gpu_id)
    WHERE own.size <= sums.size AND own.group_id != sums.group_id AND own.group_id IN (
        -- A ring runs beside attention.
        SELECT group_id FROM described_collective JOIN collective_time USING (gpu_id, activity_id)
        GROUP BY ALL HAVING avg((hidden_ns > 0)::INTEGER) > 0.5
    )
    GROUP BY own.group_id, sums.group_id
    HAVING count(*) >= greatest(2, max(traced))
)
SELECT * EXCLUDE (words, stride, uses_ddp, serves_fsdp, family_name),
    -- Groups that play the same part, such as all tensor-parallel groups, are shown as one.
    coalesce(nullif(nullif(group_description, 'undefined'), ''), family_name, group_name) AS shown_group, CASE
    WHEN is_userbuffers THEN 'tensor'
    -- Megatron's groups that span several axes at once, or tie the first stage to the last.
    WHEN regexp_matches(words, '^model parallel|tensor model pipeline|^(position )?embedding group') THEN NULL
    WHEN regexp_matches(words, 'expert tensor and model') THEN 'expert'
    WHEN regexp_matches(words, 'hybrid dp cp') THEN 'context'
    WHEN regexp_matches(words, 'pipe|\bpp\b') THEN 'pipeline'
    WHEN regexp_matches(words, '\b(data|dp|ddp|e?fsdp|hsdp|edp|replicate|shard)\b|^mesh (batch|loss)') THEN 'data'
    WHEN regexp_matches(words, 'tensor|\btp\b') THEN 'tensor'
    WHEN regexp_matches(words, 'expert|\bep\b') THEN 'expert'
    WHEN regexp_matches(words, 'context|\bcp\b') THEN 'context'
    WHEN kind = 'all_to_all' THEN CASE WHEN $ep > 1 THEN 'expert' END
    WHEN kind = 'send_recv' THEN CASE
        -- Without metadata, the same kernel may be an all-to-all or ring attention.
        WHEN $pp > 1 AND $cp = 1 AND (is_point_to_point OR $ep = 1) THEN 'pipeline'
        WHEN $pp > 1 AND group_size = $pp AND $pp NOT IN ($cp, $ep) THEN 'pipeline'
        WHEN is_point_to_point AND NOT $layout_given AND (SELECT count(*) > 1 FROM gpu)
            AND NOT EXISTS (FROM whole_job_gradient) AND group_id NOT IN (FROM within_a_stage) THEN 'pipeline'
    END
    WHEN $tp > 1 AND group_size = $tp AND coalesce(stride = 1, $tp != $dp) THEN 'tensor'
    WHEN $layout_given AND group_size IN ($dp, $dp * $cp) THEN 'data'
    -- A mesh's dimension that spans the whole job is the default group, and so has no name of its own.
    WHEN (uses_ddp OR serves_fsdp) AND words = 'default pg' THEN 'data'
END AS parallelism
FROM described_collective LEFT JOIN group_family USING (group_id);
