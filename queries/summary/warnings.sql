-- What was left out, moved or guessed on each GPU.
-- Makes: gpu_warning, file_warning
-- Needs: rank/clock, rank/drift, rank/durations, rank/interruptions, rank/lost_launches, rank/slices
-- Needs: rank/steps/early_stop, rank/steps/extent, rank/steps/warnings, rank/steps/window
-- Needs: rank/threads, store/schema, lib/keys, lib/words

-- One row a warning about a GPU.
CREATE TABLE gpu_warning AS
FROM step_warning

UNION ALL
SELECT gpu_id, 'gpu_records_stop',
    'GPU records stop while the host goes on, as when a profiler buffer fills. '
    || 'The time after them is not counted.'
FROM early_stop JOIN used_gpu USING (process_id) JOIN process USING (process_id)
-- A capture that ends with a few kernels in flight is not worth a warning.
WHERE NOT truncated AND unseen_share > 0.02

UNION ALL
SELECT gpu_id, 'clock_offset', format(
    'The GPU''s clock is offset from the host''s, so its work was moved by {:+.3f} ms.', shift_ns / 1e6
)
FROM clock_shift

UNION ALL
SELECT gpu_id, 'lost_kernels', format(
    'No kernel was recorded for {} launch calls in the window. The gaps at those places count as '
    || 'idle.unknown, and may be work.', count(*)
)
FROM lost_launch lost
JOIN used_gpu USING (process_id)
JOIN (
    SELECT gpu_id, min(launch_ns) FILTER (thread IS NOT NULL) AS first_ns, max(launch_ns) AS last_ns
    FROM slice SEMI JOIN lost_launch USING (process_id) WHERE step IS NOT NULL GROUP BY ALL
) USING (gpu_id)
ANTI JOIN (FROM step_choice ANTI JOIN extent_window USING (gpu_id) WHERE left_out IS NOT NULL) unused
    ON unused.gpu_id = used_gpu.gpu_id AND lost.start_ns >= host_start_ns AND lost.start_ns < host_end_ns
WHERE lost.start_ns BETWEEN first_ns AND last_ns
GROUP BY ALL

UNION ALL
SELECT gpu_id, 'clock_drift', format(
    'The GPU''s clock drifts by {:+.0f} ppm against the host''s, which was corrected.', drift * 1e6
)
FROM clock_drift

UNION ALL
SELECT gpu_id, 'kernels_interrupted', format(
    '{} short kernels took about {:.1f} ms longer than others of the same size, as when another process has the GPU in turns. '
    || 'Such pauses lengthen kernels in every row, so their rates and the findings mislead. See what else runs there.',
    kernels, turn_ns / 1e6
)
FROM interruption

UNION ALL
SELECT gpu_id, 'impossible_durations', format(
    'Shortened {} whose recorded times enclose other work on the same stream, or a synchronisation''s return.',
    counted(count(*), 'kernel')
)
FROM repaired_kernel
GROUP BY gpu_id;

-- One row a warning about a file.
CREATE TABLE file_warning AS
FROM read_warning
UNION ALL
SELECT path, 'stray_gpu', format(
    'Left out GPU {} of process {}: it ran next to nothing, and no matmul or collective.',
    device_of(gpu_id), pid
)
FROM used_gpu JOIN process USING (process_id)
WHERE is_stray;
