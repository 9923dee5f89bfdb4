-- The context of every instant on a host thread.
-- Makes: own_span, context_span, host_span
-- Needs: rank/context/keys, rank/context/ranges, rank/host/names, rank/threads, store/schema
-- Needs: lib/intervals, lib/time

-- One row for each stretch in which a range is the innermost of its facet.
CREATE TABLE facet_span AS SELECT range_id, start_ns, end_ns FROM innermost(context_range);

-- One row for each stretch of a thread in which the innermost range of each facet stays the same.
CREATE TABLE own_stretch AS
WITH edge AS (
    SELECT process_id, thread, facet, unnest([span.start_ns, span.end_ns]) AS time_ns, range_id
    FROM facet_span span JOIN context_range own USING (range_id)
    -- Among ranges that cross, the innermost may be unknown.
    WHERE span.end_ns <= own.end_ns
    ORDER BY process_id, thread, time_ns
)
-- A facet's spans are disjoint, and each one's end cancels its start, so threads need no partition.
SELECT process_id, thread, time_ns AS start_ns, lead(time_ns) OVER so_far AS end_ns,
    bit_xor(if(facet = 'module', range_id, 0)) OVER so_far AS module_id,
    bit_xor(if(facet = 'source', range_id, 0)) OVER so_far AS source_id,
    bit_xor(if(facet = 'range', range_id, 0)) OVER so_far AS annotation_id,
    bit_xor(if(facet = 'node', range_id, 0)) OVER so_far AS node_id,
    bit_xor(if(facet = 'operator', range_id, 0)) OVER so_far AS call_id
FROM edge
WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
QUALIFY end_ns > time_ns AND greatest(module_id, source_id, annotation_id, node_id, call_id) > 0;

-- One row for each such stretch, with its ranges described.
CREATE TABLE own_span AS
WITH described AS NOT MATERIALIZED (
    SELECT range_id, facet, {
        'name_id': name_id, 'start_ns': start_ns, 'end_ns': end_ns,
        'is_phase': name_id IN (SELECT name_id FROM name_meaning WHERE role = 'forward')
    } AS it
    FROM context_range
    WHERE key IS NOT NULL
)
SELECT stretch.process_id, stretch.thread, stretch.start_ns, stretch.end_ns,
    module.it AS module, source.it AS source, annotation.it AS annotation, operator.name_id AS operator_id,
    node.start_ns AS node_ns, node.forward_thread, node.forward_ns
FROM own_stretch stretch
LEFT JOIN (FROM described WHERE facet = 'module') module ON module.range_id = module_id
LEFT JOIN (FROM described WHERE facet = 'source') source ON source.range_id = source_id
LEFT JOIN (FROM described WHERE facet = 'range') annotation ON annotation.range_id = annotation_id
LEFT JOIN (FROM context_range WHERE facet = 'node') node ON node.range_id = node_id
LEFT JOIN (FROM context_range WHERE facet = 'operator') operator ON operator.range_id = call_id;

-- One row for each of those, with what it inherits. `name_id` is the innermost frame or range that is open.
CREATE TABLE context_span AS
WITH made_in AS NOT MATERIALIZED (
    -- Reentrant checkpointing runs forward code inside a node, which lends it the first run's context.
    SELECT process_id, thread, start_ns, end_ns, module, source, annotation FROM own_span WHERE forward_ns IS NULL
    UNION ALL
    SELECT again.process_id, again.thread, again.start_ns, again.end_ns,
        CASE WHEN again.module.start_ns >= again.node_ns THEN again.module
            WHEN again.forward_ns < first.end_ns THEN first.module END,
        CASE WHEN again.source.start_ns >= again.node_ns THEN again.source
            WHEN again.forward_ns < first.end_ns THEN first.source END,
        CASE WHEN again.annotation.start_ns >= again.node_ns THEN again.annotation
            WHEN again.forward_ns < first.end_ns THEN first.annotation END
    FROM (
        FROM own_span SEMI JOIN (SELECT process_id, forward_thread AS thread FROM own_span) USING (process_id, thread)
        WHERE forward_ns IS NOT NULL
    ) again
    ASOF LEFT JOIN own_span first
        ON first.process_id = again.process_id AND first.thread = again.forward_thread AND again.forward_ns >= first.start_ns
), inherited AS (
    -- What was opened inside a backward node is recomputation, and stands. Then comes the forward
    -- code, and last the code that called backward().
    SELECT own.process_id, own.thread, own.start_ns, own.end_ns, own.operator_id,
        coalesce(
            CASE WHEN own.module.start_ns >= own.node_ns THEN own.module END,
            CASE WHEN own.forward_ns < forward.end_ns THEN forward.module END,
            own.module, CASE WHEN own.start_ns < caller.end_ns THEN caller.module END
        ) AS module,
        coalesce(
            CASE WHEN own.source.start_ns >= own.node_ns THEN own.source END,
            CASE WHEN own.forward_ns < forward.end_ns THEN forward.source END,
            own.source, CASE WHEN own.start_ns < caller.end_ns THEN caller.source END
        ) AS source,
        coalesce(
            CASE WHEN own.annotation.start_ns >= own.node_ns THEN own.annotation END,
            -- Not 'forward' itself, nor a range that holds the backward pass too.
            CASE WHEN own.forward_ns < forward.end_ns AND NOT forward.annotation.is_phase
                AND forward.annotation.end_ns <= own.node_ns THEN forward.annotation
            END,
            own.annotation, CASE WHEN own.start_ns < caller.end_ns THEN caller.annotation END
        ) AS annotation,
        coalesce(own.source, CASE WHEN own.start_ns < caller.end_ns THEN caller.source END) AS open_source,
        coalesce(own.annotation, CASE WHEN own.start_ns < caller.end_ns THEN caller.annotation END) AS open_annotation
    FROM (FROM own_span LEFT JOIN helper_thread USING (process_id, thread)) own
    ASOF LEFT JOIN made_in forward
        ON forward.process_id = own.process_id AND forward.thread = own.forward_thread AND own.forward_ns >= forward.start_ns
    ASOF LEFT JOIN own_span caller
        ON caller.process_id = own.process_id AND caller.thread = own.main_thread AND own.start_ns >= caller.start_ns
)
SELECT process_id, thread, start_ns, end_ns, operator_id,
    if(
        open_annotation.start_ns > coalesce(open_source.start_ns, before_everything()),
        open_annotation.name_id, open_source.name_id
    ) AS name_id,
    {'module': module_key.key, 'source': source_key.key, 'range': range_key.key} AS place,
    CASE WHEN coalesce(module_key.key, source_key.key, range_key.key) IS NOT NULL THEN hash(to_json(place)) END AS context_id
FROM inherited
LEFT JOIN (SELECT name_id AS id, key FROM context_key WHERE facet = 'module') module_key ON module_key.id = module.name_id
LEFT JOIN (SELECT name_id AS id, key FROM context_key WHERE facet = 'source') source_key ON source_key.id = source.name_id
LEFT JOIN (SELECT name_id AS id, key FROM context_key WHERE facet = 'range') range_key ON range_key.id = annotation.name_id;

-- One row for each stretch of a process's time, with the context of the model thread that is at work.
CREATE TABLE host_span AS
WITH candidate AS (
    SELECT row_number() OVER () AS range_id, process_id AS lane, * FROM (
        SELECT * EXCLUDE (place), NOT is_main AS ordinal FROM context_span JOIN model_thread USING (process_id, thread)
        UNION ALL BY NAME
        SELECT process_id, before_everything() AS start_ns, after_everything() AS end_ns FROM process
    )
)
SELECT row_number() OVER () AS id, span.lane, span.start_ns, span.end_ns, thread, context_id, name_id, operator_id
FROM innermost(candidate) span JOIN candidate USING (range_id);
