-- Puts each collective in a process group, and says what kind of parallelism the group serves.
-- Makes: grouped_collective
-- Needs: job/gpus, summary/collectives, summary/communication
-- Parameters: $job_gpus, $is_size_known, $ep, $pp, $cp, $layout_given, $tp, $dp

-- One row a communication kernel.
CREATE TABLE grouped_collective AS
WITH listed AS (
    SELECT members_id, len(ranks) AS members, ranks[2] - ranks[1] AS stride FROM group_members
), named AS (
    SELECT collective.* REPLACE (
        -- A rank that recorded no groups can only mean the one that the others know.
        coalesce(group_name, CASE WHEN min(group_name) OVER () = max(group_name) OVER ()
            AND count(group_name) OVER (PARTITION BY gpu_id) = 0 THEN min(group_name) OVER ()
        END) AS group_name
    ), rank, uses_ddp, format,
        (gpu_id, activity_id) IN (SELECT (gpu_id, activity_id) FROM collective_time WHERE tag = 'fsdp') AS is_fsdp
    FROM collective JOIN gpu USING (gpu_id)
), known AS (
    -- One name can stand for several groups, whose members then tell them apart.
    SELECT group_name, max(group_description) AS description, max(group_size) AS size,
        -- A communicator has one id on all its ranks.
        CASE WHEN group_name IS NOT NULL AND bool_and(format = 'nsys') AND (SELECT count(*) FROM gpu) = $job_gpus
            AND ($is_size_known OR count(DISTINCT gpu_id) > 1) THEN count(DISTINCT gpu_id)::INTEGER
        END AS users,
        CASE WHEN count(DISTINCT members_id) = 1 THEN any_value(members_id) END AS only_id
    FROM named
    GROUP BY group_name
), filled AS (
    SELECT named.* REPLACE (
        coalesce(group_description, description) AS group_description,
        coalesce(group_size, size, members, users) AS group_size,
        coalesce(named.members_id, only_id) AS members_id
    ), coalesce(named.group_size, size, members) IS NULL AND users IS NOT NULL AS is_size_inferred
    FROM named LEFT JOIN known USING (group_name) LEFT JOIN listed ON listed.members_id = only_id
), described AS (
    SELECT * EXCLUDE (members_id, members, format, peer_bytes, is_fsdp) REPLACE (coalesce(bytes, peer_bytes * group_size) AS bytes),
        hash(group_name, members_id) AS group_id,
        bool_or(is_fsdp) OVER (PARTITION BY group_name, members_id, kind) AS serves_fsdp,
        regexp_replace(lower(coalesce(group_description, '')), '[^a-z]+', ' ', 'g') AS words
    FROM filled LEFT JOIN listed USING (members_id)
), whole_job_gradient AS (
    -- Where all GPUs average their gradients, all hold the same layers.
    FROM described SEMI JOIN (FROM collective_time WHERE training_phase = 'backward') USING (gpu_id, activity_id)
    WHERE kind IN ('all_reduce', 'reduce_scatter') AND group_size = $job_gpus AND (uses_ddp OR serves_fsdp)
)
SELECT * EXCLUDE (words, stride, uses_ddp, serves_fsdp), CASE
    WHEN is_userbuffers THEN 'tensor'
    -- Megatron's groups that span several axes at once.
    WHEN regexp_matches(words, '^model parallel|tensor model pipeline') THEN NULL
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
            AND NOT EXISTS (FROM whole_job_gradient) THEN 'pipeline'
    END
    WHEN $tp > 1 AND group_size = $tp AND coalesce(stride = 1, $tp != $dp) THEN 'tensor'
    WHEN $layout_given AND group_size IN ($dp, $dp * $cp) THEN 'data'
    -- A mesh's dimension that spans the whole job is the default group, and so has no name of its own.
    WHEN (uses_ddp OR serves_fsdp) AND words = 'default pg' THEN 'data'
END AS parallelism
FROM described;
