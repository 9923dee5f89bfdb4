-- The host ranges whose names say that they may mark steps.
-- Makes: marker_candidate
-- Needs: rank/host/names, store/schema
-- Parameters: $step_pattern

-- One row a range. A family is one name, numbers aside, on one thread; `place` ranks families by name.
CREATE TABLE marker_candidate AS
WITH name AS (
    SELECT name_id, text, role IS NOT DISTINCT FROM 'warmup' AS named_warmup,
        CASE
            WHEN $step_pattern IS NULL THEN marker_preference
            WHEN regexp_matches(text, $step_pattern) THEN 0
        END AS preference
    FROM name_meaning
    WHERE preference IS NOT NULL
), driving AS (
    SELECT DISTINCT process_id, thread
    FROM host_call SEMI JOIN (FROM name_meaning WHERE kind = 'call' AND role IN ('launch', 'graph')) USING (name_id)
    WHERE EXISTS (FROM name WHERE preference = 4)
    UNION SELECT process_id, pid FROM process  -- the first thread's id
), named AS (
    SELECT process_id, thread, text, named_warmup, preference, start_ns, end_ns,
        regexp_replace(text, '\d+', 'N', 'g') AS stem, if(preference = 0, '', stem) AS family
    FROM host_range JOIN (SELECT DISTINCT * FROM name) USING (name_id)
    -- A loader's thread counts batches too.
    WHERE preference != 4 OR (process_id, thread) IN (SELECT (process_id, thread) FROM driving)
), placed AS (
    SELECT process_id, thread, family, row_number() OVER (
        PARTITION BY process_id ORDER BY bool_and(named_warmup), preference, count(*) DESC, family, thread
    ) AS place
    FROM named
    GROUP BY process_id, thread, family, preference
    -- A bare 'step' may be the optimizer's; from three on, start to start is a step either way.
    HAVING preference < 5 OR count(*) >= 3
)
SELECT process_id, thread, place, text, stem, named_warmup, start_ns, end_ns
FROM named JOIN placed USING (process_id, thread, family);
