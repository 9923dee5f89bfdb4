-- Shares each counted operator's FLOPs among the matmul kernels that it launched.
-- Makes: slice_cost, slice_traffic, repeated_slice
-- Needs: rank/operators/costs, rank/operators/counted, rank/slices, rank/work_classes, store/schema
-- Needs: rank/operators/recomputation, lib/owners

-- One row for each slice of a counted matmul.
CREATE TABLE slice_cost AS
WITH matmul AS (
    SELECT slice.rowid AS slice_id, process_id, thread, launch_ns, is_tail, fraction,
        end_ns - start_ns AS duration_ns
    FROM slice
    JOIN work_class USING (class_id)
    SEMI JOIN counted_range USING (process_id)
    WHERE is_matmul(slice.owner)
), attached AS (
    SELECT matmul.*, counted.start_ns AS call_ns, cost_id, recomputed, backward_runs, in_compiled_backward,
        -- A tail has no FLOPs of its own. Old traces round the shortest kernels to nothing.
        if(is_tail, 1e-9, 1) * (duration_ns + fraction) AS weight
    FROM matmul
    ASOF JOIN counted_range counted
        ON counted.process_id = matmul.process_id AND counted.thread = matmul.thread
        AND launch_ns >= counted.start_ns
    WHERE launch_ns <= counted.end_ns
)
SELECT slice_id, cost_id, recomputed, backward_runs, in_compiled_backward,
    weight / sum(weight) OVER (PARTITION BY process_id, thread, call_ns) AS share
FROM attached;

-- One row for each slice of a memory-bound operator whose bytes are known.
CREATE TABLE slice_traffic AS
SELECT slice.rowid AS slice_id,
    (slice.end_ns - slice.start_ns + 1) / sum(slice.end_ns - slice.start_ns + 1) OVER (PARTITION BY operator_range_id) AS part,
    operator_traffic.bytes * part AS bytes, is_bound AS is_traffic_bound, part < 0.8 * fraction AS shares_traffic, kernel_file
FROM slice
JOIN host_range ON host_range.rowid = operator_range_id
JOIN operator_traffic USING (name_id, shape_id)
JOIN shape USING (shape_id)
WHERE owner = 'memory_bound';

-- One row for each slice of compute that a repeated forward operator launched, with FLOPs or without.
CREATE TABLE repeated_slice AS
SELECT slice_id
FROM (
    SELECT rowid AS slice_id, process_id, thread, launch_ns
    FROM slice SEMI JOIN recomputed_range USING (process_id, thread)
    WHERE is_compute(owner) OR kind IN ('d2d', 'memset')
) work
ASOF JOIN recomputed_range repeated
    ON repeated.process_id = work.process_id AND repeated.thread = work.thread AND launch_ns >= repeated.start_ns
WHERE launch_ns <= repeated.end_ns;
