-- What was left out of the window, and how its steps were found.
-- Makes: step_warning
-- Needs: rank/phases, rank/steps/extent, rank/steps/marked, rank/steps/marker_warnings
-- Needs: rank/steps/markers, rank/steps/period, rank/steps/updates, rank/steps/window
-- Needs: rank/threads, lib/words
-- Parameters: $num_steps, $use_steps

-- One row a warning about a GPU.
CREATE TABLE step_warning AS
WITH reason (left_out, code, why) AS (
    VALUES
        ('warmup', 'warmup_skipped', 'named as warm-up'),
        ('slow_start', 'slow_start_skipped', 'at the start, and over twice the median (--steps 0: keeps all)'),
        ('setup', 'setup_skipped', 'at the start, with other work than the rest or launched before the capture (--steps 0: keeps all)'),
        ('capture', 'setup_skipped', 'a CUDA graph is captured there (--steps 0: keeps all)'),
        ('empty', 'empty_steps', 'no launch of GPU work was recorded there'),
        ('unlaunched', 'empty_steps', 'launch records are missing, so the work there cannot be divided into steps'),
        ('overtaken', 'overtaken_steps', 'all the work launched there ran during the step before'),
        ('incomplete', 'incomplete_steps', 'the records of kernels, or of their launches, stop before the host finished launching'),
        ('lost', 'lost_kernels', 'some launches there have no kernel in the trace'),
        ('evaluation', 'evaluation_skipped', 'evaluation, with no backward pass and no update'),
        ('extra_forward', 'evaluation_skipped', 'more matmuls than the rest but no more backward work, as with evaluation'),
        ('held_up', 'evaluation_awaited', 'some ranks wait there while others evaluate'),
        ('no_update', 'partial_steps', 'no update of the weights belongs there'),
        ('partial', 'partial_steps', 'the capture begins part of the way through'),
        ('early', 'late_ranks', 'other ranks had not begun to record')
), unplaced AS (
    SELECT gpu_id FROM marked_step GROUP BY ALL HAVING bool_and(problem IS NOT DISTINCT FROM 'empty')
), regrouped AS (
    SELECT gpu_id FROM marker_warning JOIN used_gpu USING (process_id) WHERE code IN ('markers_merged', 'markers_split')
), kept AS (
    SELECT gpu_id, count(*) AS kept, sum(end_ns - start_ns) AS kept_ns, max(end_ns - start_ns) AS longest_ns
    FROM step_choice WHERE left_out IS NULL GROUP BY ALL
)
SELECT gpu_id, code, message FROM marker_warning JOIN used_gpu USING (process_id)

UNION ALL
SELECT gpu_id, 'empty_steps', 'No GPU work is tied to a CUDA or HIP launch within the step markers, so they are not used.'
FROM unplaced

UNION ALL
SELECT gpu_id, code,
    format('Left out {}: {}.', counted(count(*), 'step'), string_agg(DISTINCT why, '; or ' ORDER BY why))
    || CASE
        WHEN code = 'slow_start_skipped' AND max(end_ns - start_ns) < 1.1 * max(longest_ns)
            THEN ' A later step is as slow, so this may be no warm-up.'
        WHEN code = 'evaluation_skipped' AND sum(end_ns - start_ns) > max(kept_ns) / 4 THEN format(
            ' If that is part of training, as a rollout or a reference model is, a step takes {:,.1f} ms: {} keeps it.',
            (max(kept_ns) + sum(end_ns - start_ns)) / (max(kept) + count_if(left_out = 'extra_forward')) / 1e6,
            if(
                bool_and(left_out = 'extra_forward' AND name ^@ 'ProfilerStep#' IS TRUE) AND gpu_id NOT IN (FROM regrouped),
                '--step-pattern ProfilerStep', '--window all'
            )
        )
        ELSE ''
    END
FROM step_choice JOIN reason USING (left_out) LEFT JOIN kept USING (gpu_id)
-- With --num-steps, the window may hold them after all.
WHERE (left_out != 'slow_start' OR gpu_id NOT IN (SELECT gpu_id FROM extent_window))
    AND (left_out != 'empty' OR gpu_id NOT IN (FROM unplaced))
GROUP BY gpu_id, code

UNION ALL
SELECT gpu_id, 'steps_alternate', format(
    'Steps of {:,.1f} and {:,.1f} ms alternate, as the updates of a GAN do. If a pair is one step of the loop, '
    || 'halve its FLOP count, or mark the steps.', min(ms), max(ms)
)
FROM (
    SELECT gpu_id, step % 2 AS kind, avg(end_ns - start_ns) / 1e6 AS ms
    FROM step_choice WHERE alternates AND left_out IS NULL GROUP BY ALL
)
GROUP BY gpu_id HAVING count(*) = 2

UNION ALL
SELECT gpu_id, 'updates_skipped', format(
    'The optimizer does not run in {}, as when GradScaler finds an overflow. Its time is missing there.',
    counted(count(DISTINCT step.start_ns), 'step')
)
FROM (FROM weight_update WHERE is_skipped) skipped JOIN used_gpu USING (process_id)
ASOF JOIN (SELECT gpu_id, host_start_ns AS start_ns, host_end_ns AS end_ns FROM step_choice WHERE left_out IS NULL) step
    USING (gpu_id, start_ns)
JOIN (SELECT process_id, max(launch_ns) AS last_ns FROM training_launch GROUP BY ALL) USING (process_id)
ASOF LEFT JOIN (FROM phase_span WHERE phase = 'optimizer') own
    ON own.process_id = skipped.process_id AND skipped.start_ns < own.end_ns
-- Else only its records may be missing: the optimizer's range is there, or the capture ends.
WHERE skipped.start_ns < step.end_ns AND (own.start_ns < step.end_ns) IS NOT true AND skipped.end_ns <= last_ns
GROUP BY gpu_id

UNION ALL
SELECT gpu_id, 'odd_steps_kept', format(
    '--steps keeps {} that a training step''s FLOP count does not fit: {}.',
    counted(count(*), 'step'), string_agg(DISTINCT why, '; or ' ORDER BY why)
)
FROM step_choice JOIN reason ON reason.left_out = why_no_step
WHERE step_choice.left_out IS NULL
GROUP BY gpu_id

UNION ALL
SELECT gpu_id, code, format('Left out the first {:,.1f} ms: {}.', skipped_ns / 1e6, why)
FROM extent_window JOIN reason ON left_out = skipped

UNION ALL
SELECT gpu_id, 'backlog', format(
    'The first {:,.1f} ms are work that was launched before the capture. If --num-steps does not count it, '
    || 'a step takes {:,.1f} ms, and MFU is higher than shown.', (cleared_ns - start_ns) / 1e6, (end_ns - cleared_ns) / steps / 1e6
)
FROM extent_window WHERE steps IS NOT NULL AND (cleared_ns - start_ns) / (end_ns - start_ns) BETWEEN 0.03 AND 0.97

UNION ALL
SELECT gpu_id, 'unrecorded_backlog', format(
    'The first recorded work starts {:,.1f} ms after its launch, probably behind work from before the capture. '
    || 'The window starts with it.', (cleared_ns - launched_ns) / 1e6
)
FROM unrecorded_backlog JOIN used_gpu USING (process_id) JOIN step_choice USING (gpu_id)
WHERE left_out IS NULL AND start_ns = cleared_ns

UNION ALL
SELECT gpu_id, 'windows_apart', format(
    'One process drives {} GPUs, whose windows hold on average {:.0f}% of its time. Their waits for each other '
    || 'outside those are not counted, so MFU is too high for the job: {}.', gpus, 100 * share,
    if($use_steps, 'give --num-steps, or mark the steps', 'drop --window all')
)
FROM (
    SELECT gpu_id, count(*) OVER together AS gpus,
        avg(end_ns - start_ns) OVER together / (max(end_ns) OVER together - min(start_ns) OVER together) AS share
    FROM extent_window JOIN used_gpu USING (gpu_id)
    WINDOW together AS (PARTITION BY process_id)
)
WHERE share < 0.9

UNION ALL
SELECT gpu_id, 'steps_inferred', format(
    'No marker gives a training step. Steps were inferred from a kernel that recurs with {}.{}', sign,
    CASE
        WHEN sign != 'the optimizer' THEN ' With gradient accumulation they may be microbatches.'
        WHEN has_shorter_rival THEN ' Some work recurs more often: unless that is microbatches, each of these is several steps.'
        ELSE ''
    END
)
FROM period

UNION ALL
SELECT gpu_id, 'num_steps_disagrees', format(
    '--num-steps is {}, and is obeyed, but the trace holds {}.', $num_steps::BIGINT,
    coalesce(counted(updates, 'update') || ' of the weights', counted(markers, 'step marker'))
)
FROM extent_window JOIN used_gpu USING (gpu_id)
LEFT JOIN (
    -- With no launch of a matmul between them, updates cannot be told apart.
    SELECT process_id, count(*) AS updates
    FROM weight_update SEMI JOIN (FROM training_launch WHERE NOT is_update) USING (process_id)
    GROUP BY ALL
) USING (process_id)
LEFT JOIN (SELECT process_id, count(*) AS markers FROM marker GROUP BY ALL) USING (process_id)
WHERE coalesce(updates, markers) != $num_steps::BIGINT;
