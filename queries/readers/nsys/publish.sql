-- Moves the staged tables into the store.
-- Makes: staged_name, staged_transfer, staged_message, staged_shape
-- Needs: readers/nsys/processes, readers/nsys/ranges, readers/nsys/stage, store/schema
-- Needs: lib/recorded_names
-- Changes: store/schema

-- Every name in use, under the key by which its events find it.
CREATE TEMP TABLE staged_name AS
WITH used AS (
    SELECT DISTINCT 'kernel' AS source, string_id FROM staged_kernel
    UNION ALL SELECT DISTINCT 'call', string_id FROM staged_call
    UNION ALL SELECT DISTINCT 'overhead', string_id FROM staged_overhead
)
SELECT
    source,
    string_id,
    coalesce(if(source = 'call', without_api_version(text), text), 'unknown') AS name,
    content_id(name) AS name_id
FROM used LEFT JOIN staged_string USING (string_id);

CREATE TEMP TABLE staged_transfer AS
WITH direction (copy_kind, route, kind) AS (
    VALUES
        (1, 'HtoD', 'h2d'), (2, 'DtoH', 'd2h'), (3, 'HtoA', 'h2d'), (4, 'AtoH', 'd2h'),
        (5, 'AtoA', 'd2d'), (6, 'AtoD', 'd2d'), (7, 'DtoA', 'd2d'), (8, 'DtoD', 'd2d'),
        (9, 'HtoH', 'd2d'), (10, 'PtoP', 'peer'), (11, 'HtoD', 'h2d'), (12, 'DtoH', 'd2h'),
        (13, 'DtoD', 'd2d')
)
SELECT *, content_id(name) AS name_id
FROM (
    SELECT
        copy_kind, source_kind, target_kind, coalesce(kind, 'd2d') AS kind,
        'Memcpy ' || coalesce(route, 'Unknown') || ' ('
            || memory_name(source_kind) || ' -> ' || memory_name(target_kind) || ')' AS name
    FROM (SELECT DISTINCT copy_kind, source_kind, target_kind FROM staged_copy)
    LEFT JOIN direction USING (copy_kind)
    UNION ALL
    SELECT NULL, NULL, memory_kind, 'memset', 'Memset (' || memory_name(memory_kind) || ')'
    FROM (SELECT DISTINCT memory_kind FROM staged_memset)
    UNION ALL
    (SELECT NULL, NULL, NULL, 'graph', 'CUDA graph' FROM staged_graph LIMIT 1)
);

INSERT INTO activity
SELECT
    process_id, coalesce(try_cast(device AS INTEGER), 0), coalesce(stream, 0), 'kernel', name_id,
    start_ns, end_ns, correlation, NULL, blocks, NULL, NULL
FROM staged_kernel AS kernel
JOIN staged_process ON key = process_key(global_pid)
JOIN staged_name AS name
    ON source = 'kernel' AND name.string_id IS NOT DISTINCT FROM kernel.string_id;

INSERT INTO activity
SELECT
    process_id, coalesce(try_cast(device AS INTEGER), 0), coalesce(stream, 0), kind, name_id,
    start_ns, end_ns, correlation, bytes, NULL, NULL, NULL
FROM (
    SELECT *, 'copy' AS source FROM staged_copy
    UNION ALL BY NAME
    SELECT *, memory_kind AS target_kind, 'memset' AS source FROM staged_memset
    UNION ALL BY NAME
    SELECT *, 'graph' AS source FROM staged_graph
) AS work
JOIN staged_process ON key = process_key(global_pid)
JOIN staged_transfer AS transfer
    ON source = if(kind IN ('memset', 'graph'), kind, 'copy')
    AND work.copy_kind IS NOT DISTINCT FROM transfer.copy_kind
    AND work.source_kind IS NOT DISTINCT FROM transfer.source_kind
    AND work.target_kind IS NOT DISTINCT FROM transfer.target_kind;

INSERT INTO host_call
SELECT process_id, global_tid & 16777215, name_id, start_ns, end_ns, correlation
FROM staged_call AS call
JOIN staged_process ON host_key = process_key(global_tid)
JOIN staged_name AS name ON source = 'call' AND name.string_id IS NOT DISTINCT FROM call.string_id;

-- An event is reused, and a wait is for its latest record. Correlation ids rise with time.
INSERT INTO sync_record
SELECT process_id, sync.correlation, recorded_id(sync.stream), recorded_id(event.stream), event.correlation
FROM staged_sync AS sync
JOIN staged_process ON key = process_key(sync.global_pid)
ASOF LEFT JOIN staged_cuda_event AS event
    ON event.global_pid = sync.global_pid AND event.event_id = sync.event_id
    AND sync.correlation > event.correlation;

CREATE TEMP TABLE staged_message AS
SELECT
    name AS collective,
    payload,
    -- NCCL 2.22 has the shorter name for sends, receives and broadcasts.
    try_cast(coalesce(payload ->> 'Message size [bytes]', payload ->> 'Bytes') AS BIGINT) AS payload_bytes,
    payload ->> 'NCCL communicator ID' AS group_name,
    size AS group_size,
    try_cast(payload ->> 'Peer rank' AS INTEGER) AS peer,
    content_id(to_json((collective, payload_bytes, group_name, group_size, peer))) AS message_id
FROM (SELECT DISTINCT name, payload FROM staged_range WHERE name ^@ 'nccl')
LEFT JOIN (
    SELECT name AS communicator, max(size) AS size
    FROM process_group SEMI JOIN staged_process USING (process_id)
    GROUP BY ALL
) ON communicator = (payload ->> 'NCCL communicator ID')
WHERE regexp_full_match(
    name, 'nccl((All)?(Reduce|Gather)|(Reduce)?Scatter|Broadcast|Bcast|Send|Recv|All[tT]oAllv?)'
);

CREATE TEMP TABLE staged_shape AS
SELECT shape_content_id(dims, NULL, NULL) AS shape_id, dims
FROM (SELECT DISTINCT dims FROM staged_range)
WHERE json_valid(dims);

INSERT INTO host_range
WITH meaning AS (
    SELECT
        name,
        content_id(name) AS name_id,
        names_a_torch_annotation(name) AS is_annotation,
        names_a_torch_operator(name) AS could_be_operator,
        -- Old emit_nvtx gives some operators no suffix; a user's own train::step has none either.
        regexp_matches(name, '^(aten|autograd|c10d|prim|torch)::|^\w+Backward\d+$') AS is_operator
    FROM (SELECT DISTINCT name FROM staged_range)
)
SELECT
    process_id,
    thread,
    CASE
        WHEN is_annotation THEN 'annotation'
        WHEN is_operator OR sequence IS NOT NULL OR has_suffix AND could_be_operator THEN 'operator'
        ELSE 'annotation'
    END,
    name_id, start_ns, end_ns, ordinal, sequence, shape_id, message_id
FROM staged_range AS nvtx
JOIN meaning USING (name)
LEFT JOIN staged_shape USING (dims)
LEFT JOIN staged_message AS described
    ON collective = nvtx.name AND described.payload IS NOT DISTINCT FROM nvtx.payload
UNION ALL
SELECT
    process_id, global_tid & 16777215, 'overhead', name_id, start_ns, end_ns, NULL, NULL, NULL, NULL
FROM staged_overhead AS overhead
JOIN staged_process ON host_key = process_key(global_tid)
JOIN staged_name AS name ON source = 'overhead' AND name.string_id = overhead.string_id;

INSERT INTO label
SELECT content_id(name) AS name_id, name
FROM (
    SELECT name FROM staged_name
    UNION SELECT name FROM staged_transfer
    UNION SELECT name FROM staged_range
) AS new
ANTI JOIN label ON label.text = new.name;

INSERT INTO shape BY NAME FROM staged_shape ANTI JOIN shape USING (shape_id);

INSERT INTO message BY NAME
SELECT DISTINCT * EXCLUDE (payload) FROM staged_message ANTI JOIN message USING (message_id);

UPDATE device
SET peak_reserved_bytes = peak.bytes
FROM (
    WITH change AS (
        SELECT *, if(is_free = 0, bytes, -bytes) AS change
        FROM staged_allocation JOIN staged_process ON key = process_key(global_pid)
        -- What was allocated before the capture cannot be taken off.
        QUALIFY is_free = 0 OR lag(is_free) OVER (PARTITION BY process_id, device, address ORDER BY time_ns) = 0
    )
    SELECT process_id, device, try_cast(max(held) AS BIGINT) AS bytes
    FROM (SELECT *, sum(change) OVER (PARTITION BY process_id, device ORDER BY time_ns) AS held FROM change)
    GROUP BY ALL
) AS peak
WHERE device.process_id = peak.process_id AND device.device = peak.device;
