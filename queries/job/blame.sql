-- Follows each wait back, through collectives and sends, to the GPU that was working.
-- Makes: blamed_wait
-- Needs: job/communication, job/gpus, job/neighbours, job/stages, summary/steps

-- One row for each step, waiting GPU, awaited GPU and link: a group, or a pair that sends.
CREATE TABLE direct_wait AS
SELECT step, gpu_id, coalesce(last_gpu_id, peer_id) AS awaited_id, last_gpu_id IS NULL AS is_send,
    if(is_send, xor(hash(gpu_id), hash(peer_id)), comm_time.group_id) AS link,
    sum(if(is_send, owned_ns, wait_ns)) AS ns, sum(if(kind = 'all_to_all', wait_ns, 0)) AS all_to_all_ns
FROM comm_time
LEFT JOIN (
    SELECT gpu_id, activity_id, peer_id FROM transfer WHERE peer_id IS NOT NULL
    UNION ALL SELECT gpu_id, activity_id, peer_id FROM timed_pair
) USING (gpu_id, activity_id)
WHERE wait_ns > 0 OR peer_id IS NOT NULL AND rest_row = 'comm.bubble' AND owned_ns > 0
GROUP BY ALL;

-- One row for each waiting GPU and root.
CREATE TABLE blamed_wait AS
WITH RECURSIVE slack AS MATERIALIZED (
    SELECT step, gpu_id, sum(ns) AS slack_ns, sum(ns) FILTER (is_send) AS in_sends_ns FROM direct_wait GROUP BY ALL
), longest AS (
    SELECT step, gpu_id, link, arg_max(awaited_id, (ns, awaited_id)) AS awaited_id, sum(ns) AS link_ns
    FROM direct_wait
    GROUP BY ALL
), onward AS MATERIALIZED (
    -- A GPU that is late on one link passes the blame along its longest wait on another.
    SELECT late.step, late.awaited_id AS gpu_id, late.link,
        arg_max((longest.awaited_id, longest.link), (link_ns, longest.link)) AS next
    FROM (SELECT DISTINCT step, awaited_id, link FROM direct_wait) late
    JOIN longest ON longest.step = late.step AND longest.gpu_id = late.awaited_id AND longest.link != late.link
    GROUP BY ALL
), walk AS (
    SELECT DISTINCT step, awaited_id, link, awaited_id AS at_id, link AS at_link, [awaited_id] AS visited
    FROM direct_wait
    UNION ALL
    SELECT walk.step, awaited_id, walk.link, next[1], next[2], list_append(visited, next[1])
    FROM walk JOIN onward ON onward.step = walk.step AND onward.gpu_id = at_id AND onward.link = at_link
    WHERE NOT list_contains(visited, next[1]) AND len(visited) < 64
), lacking AS (
    -- A GPU that leaves a step out only seems not to wait in it.
    SELECT gpu_id AS at_id, step, true AS is_lacking
    FROM (SELECT gpu_id FROM gpu QUALIFY steps < max(steps) OVER ()) CROSS JOIN (SELECT DISTINCT step FROM direct_wait)
    ANTI JOIN step own USING (gpu_id, step)
), root AS (
    -- All take the same time over a step, so the one that waits least works most.
    SELECT walk.step, awaited_id, link, arg_min(at_id, (is_lacking IS TRUE, coalesce(slack_ns, 0), len(visited))) AS root_id,
        min(coalesce(slack_ns, 0)) FILTER (is_lacking IS NULL) AS root_slack_ns
    FROM walk LEFT JOIN lacking USING (at_id, step)
    LEFT JOIN slack ON slack.step = walk.step AND slack.gpu_id = at_id
    GROUP BY ALL
), weighed AS (
    -- The root waits in the schedule's own bubble too, and that much is nobody's fault.
    SELECT gpu_id, if(root_id = gpu_id AND NOT is_send, awaited_id, root_id) AS root_id, all_to_all_ns,
        ns * if(is_send, greatest(0, least(1, (in_sends_ns - root_slack_ns) / in_sends_ns)), 1) AS ns
    FROM direct_wait JOIN root USING (step, awaited_id, link) JOIN slack USING (step, gpu_id)
    WHERE NOT is_send OR root_slack_ns IS NOT NULL
)
SELECT gpu_id, root_id, sum(ns) AS ns, sum(all_to_all_ns) AS all_to_all_ns
FROM weighed
WHERE ns > 0 AND root_id != gpu_id
GROUP BY ALL;
