-- What was done to the markers, and where they may not be whole steps.
-- Makes: marker_warning
-- Needs: rank/steps/evaluation, rank/steps/markers, rank/steps/merged, rank/steps/split
-- Needs: rank/steps/updates, rank/steps/warmup, rank/threads, rank/work, store/schema
-- Needs: lib/gaps, lib/time, lib/words
-- Parameters: $num_steps, $selects, $step_pattern, $use_steps

-- One row a warning about a process.
CREATE TABLE marker_warning AS
WITH matmul_launch AS (
    FROM training_launch WHERE NOT is_update
), evaluators_work AS NOT MATERIALIZED (
    FROM work SEMI JOIN evaluation_range USING (process_id) WHERE is_model_work
), in_evaluation AS (
    SELECT own.process_id, sum(work.end_ns - work.start_ns) / count(DISTINCT gpu_id) AS work_ns
    FROM evaluators_work work
    ASOF JOIN evaluation_range own ON own.process_id = work.process_id AND launch_ns >= own_start_ns
    WHERE launch_ns < own_end_ns
    GROUP BY ALL
), cut AS (
    -- A step is cut at the range, and loses whatever follows that.
    SELECT process_id, end_ns AS cut_ns, step_end_ns, max(own_end_ns) AS from_ns
    FROM evaluation_range WHERE end_ns < step_end_ns GROUP BY ALL
), after_evaluation AS (
    SELECT cut.process_id, greatest(0, step_end_ns - greatest(from_ns, max(work.end_ns))) AS idle_ns
    FROM evaluators_work work
    ASOF JOIN cut ON cut.process_id = work.process_id AND launch_ns >= cut_ns
    WHERE launch_ns < from_ns
    GROUP BY cut.process_id, step_end_ns, from_ns
)
SELECT process_id, 'markers_merged' AS code, format(
    'Markers such as “{}” are parts of a step, as the weights are updated once in {} of them{}. They were merged.',
    arg_min(text, start_ns), quantile_disc(markers, 0.5), if(is_whole, '', ' or more')
) AS message
FROM merged_step JOIN marker_rhythm USING (process_id)
WHERE markers > 1 AND problem IS NULL
GROUP BY process_id, is_whole

UNION ALL
SELECT process_id, 'few_updates',
    'The markers hold only one update of the weights, so the capture may begin inside its step. '
    || 'If so, the step is longer, and a FLOP count for a whole step gives too high an MFU.'
FROM marker_rhythm WHERE is_known AND NOT is_whole AND per_update > 1 AND $step_pattern::VARCHAR IS NULL

UNION ALL
SELECT process_id, 'few_updates',
    'The markers hold backward passes, but no update of the weights was found. Each counts as a step. '
    || 'If they are microbatches, a FLOP count for a whole step gives too high an MFU.'
FROM checked_marker
WHERE NOT trains AND backward > 0 AND NOT is_warmup AND $num_steps::BIGINT IS NULL
GROUP BY process_id

UNION ALL
SELECT process_id, 'open_step', CASE
    WHEN count(*) = 1 THEN 'The only step ends with its marker, so any time between steps, such as a wait for data, is not seen.'
    ELSE format(
        '{:,.1f} ms lie between the two steps'' markers. The second step ends with its marker, and so lacks that '
        || 'time: --steps -2:-1 takes the first alone.', max(end_ns - own_end_ns) / 1e6
    )
END
FROM merged_step
WHERE problem IS NULL AND $num_steps::BIGINT IS NULL
    -- Of three, the last has been dropped already.
    AND process_id IN (SELECT process_id FROM merged_step WHERE is_last AND problem IS NULL)
GROUP BY process_id
HAVING CASE count(*)
    -- The profiler's own markers leave no time between them.
    WHEN 1 THEN max(updates) = 1 AND NOT min(text) ^@ 'ProfilerStep#'
    WHEN 2 THEN bool_or(is_much_between(end_ns - own_end_ns, end_ns - start_ns)) AND NOT $selects
END

UNION ALL
SELECT step.process_id, 'matmuls_after_backward',
    'Each step runs matmuls after its backward pass, outside any optimizer''s range, and shapes count them as the '
    || 'model''s. If they are the optimizer''s, as with a compiled Muon, put a range named “optimizer” around it.'
FROM (FROM host_step WHERE problem IS NULL) step
JOIN (SELECT DISTINCT process_id FROM host_range WHERE shape_id IS NOT NULL) USING (process_id)
ASOF JOIN matmul_launch first ON first.process_id = step.process_id AND step.start_ns <= first.launch_ns
ASOF JOIN matmul_launch last ON last.process_id = step.process_id AND step.end_ns > last.launch_ns
GROUP BY step.process_id
HAVING bool_and(first.is_forward AND last.is_forward AND last.backward_so_far > first.backward_so_far)

UNION ALL
SELECT process_id, 'only_warmup', 'All the work is in ranges named as warm-up. It was kept, and may be slower than later steps.'
FROM only_warms_up WHERE $use_steps

UNION ALL
SELECT process_id, 'markers_split', format(
    'Only some steps are marked: “{}” is followed by {} before the next marker. Each counts as a step.',
    arg_min(text, start_ns), counted(arg_min(pieces - 1, start_ns), 'unmarked step')
)
FROM split_step WHERE pieces > 1 GROUP BY process_id

UNION ALL
SELECT process_id, 'several_updates', format(
    '“{}” holds {} updates of the weights, and counts as one step. {}.', arg_max(text, updates), max(updates),
    if(is_recorders, 'Others hold ' || min(updates), 'If each is a step, add --num-steps ' || sum(updates))
)
FROM (
    SELECT *, logged_step_ms IS NOT NULL AND text ^@ 'ProfilerStep#' AS is_recorders
    FROM split_step JOIN process USING (process_id)
)
WHERE problem IS NULL AND $num_steps::BIGINT IS NULL
GROUP BY process_id, is_recorders
-- The recorder has seen which weights each update steps, so only a step that is unlike the rest is in doubt.
HAVING max(updates) > if(is_recorders, min(updates), 1)

UNION ALL
SELECT process_id, 'few_updates', format(
    'Only {} of {} markers {} an update of the weights, yet each counts as a step{}. If they are microbatches '
    || 'or evaluation, a FLOP count for a whole step gives too high an MFU.',
    count_if(updates > 0), count(*), if(count_if(updates > 0) = 1, 'holds', 'hold'),
    if($step_pattern::VARCHAR IS NULL, '', ', as --step-pattern says')
)
FROM checked_marker ANTI JOIN (FROM marker_rhythm WHERE is_known AND $step_pattern::VARCHAR IS NULL) USING (process_id)
WHERE trains AND NOT is_warmup AND (stray IS NULL OR $step_pattern::VARCHAR IS NOT NULL)
GROUP BY process_id
-- The last marker's update may come after its end.
HAVING count_if(updates = 0 AND matmuls > 0 AND NOT is_last) > 0

UNION ALL
SELECT process_id, 'markers_skip', format(
    'The markers'' numbers advance by {}, and no update of the weights was found to check them by. '
    || 'If only some steps are marked, add --num-steps.', quantile_disc(advance, 0.5)
)
FROM checked_marker WHERE NOT trains AND $num_steps::BIGINT IS NULL GROUP BY process_id HAVING min(advance) > 1

UNION ALL
SELECT process_id, 'evaluation_skipped', format(
    'Left out {} of evaluation, such as “{}”: {:,.1f} ms on the host, and {:,.1f} ms of GPU work.',
    counted(count(*), 'range'), min(text), sum(own_end_ns - own_start_ns) / 1e6, coalesce(max(work_ns), 0) / 1e6
) || CASE WHEN max(idle_ns) > greatest(max(work_ns) / 4, long_silence_ns()) THEN format(
    ' Also left out: {:,.1f} ms that follow the end of that work, as for a checkpoint: --window all keeps both.', max(idle_ns) / 1e6
) ELSE '' END
FROM evaluation_range JOIN label USING (name_id)
LEFT JOIN (SELECT process_id, sum(idle_ns) AS idle_ns FROM after_evaluation GROUP BY ALL) USING (process_id)
LEFT JOIN in_evaluation USING (process_id)
GROUP BY process_id

UNION ALL
SELECT DISTINCT process_id, 'steps_inferred',
    'No step is marked, so steps run from one update of the weights to the next. '
    || 'What comes before the first update and after the last is left out.'
FROM host_step WHERE source = 'period'

UNION ALL
SELECT process_id, 'pattern_unmatched', 'No range matches --step-pattern.'
FROM used_gpu ANTI JOIN marker USING (process_id)
WHERE $step_pattern::VARCHAR IS NOT NULL AND $use_steps
GROUP BY ALL;
