-- Warnings from reading and from each GPU, with those of many files or GPUs said once.
-- Needs: job/anchors, job/capture_warnings, job/clocks, job/communication, job/gpus, job/held_up
-- Needs: job/matmuls, summary/gpus, summary/rules, summary/steps, summary/warnings, lib/time
-- Parameters: $several_files, $is_size_known, $tp, $pp
WITH of_files AS (
    SELECT code, min(path) AS path, arg_min(message, path) AS message, count(DISTINCT path) AS files
    FROM file_warning
    GROUP BY code, regexp_replace(replace(message, parse_filename(path), ''), '\d+', '', 'g')
), of_gpus AS (
    SELECT code, arg_min(message, rank) AS message, list(DISTINCT rank ORDER BY rank) AS ranks
    FROM gpu_warning JOIN gpu USING (gpu_id)
    GROUP BY code
)
SELECT code,
    if($several_files AND NOT contains(message, parse_filename(path)), parse_filename(path) || ': ', '')
        || message || if(files > 1, format(' Likewise in {} more.', files - 1), '') AS message
FROM of_files

UNION ALL
SELECT code, CASE
    WHEN (SELECT count(DISTINCT rank) FROM gpu) = 1 THEN ''
    WHEN len(ranks) = 1 THEN format('Rank {}: ', ranks[1])
    ELSE format('Rank {}, and likewise {} more: ', ranks[1], len(ranks) - 1)
END || message
FROM of_gpus

UNION ALL
SELECT code, message FROM capture_warning

UNION ALL
SELECT 'rules_unused', format(
    'No kernel is classified by line{} {} of --kernel-rules: none matches, or an earlier rule takes it. '
    || '`traceutil kernels` lists the names.', if(count(*) > 1, 's', ''), string_agg(line, ', ' ORDER BY line)
)
FROM (SELECT line FROM own_rule GROUP BY line HAVING NOT bool_or(is_used))
HAVING count(*) > 0

UNION ALL
SELECT DISTINCT 'evaluation_awaited',
    'The window holds a step in which some ranks wait while others evaluate. That wait is no part of a usual step.'
FROM held_up_step

UNION ALL
SELECT 'gpu_without_steps', format(
    'Left out {} of the GPUs, such as one in {}, for want of steps. --window all keeps them.',
    count(*), parse_filename(min(path))
)
FROM gpu_seen ANTI JOIN gpu USING (gpu_id)
WHERE process_id IN (SELECT process_id FROM capture WHERE left_out IS NULL)
    OR gpu_id IN (FROM unselected_gpu)
HAVING count(*) > 0

UNION ALL
SELECT 'unequal_steps', format(
    'Ranks have from {} to {} steps in the window. Figures are means over all of them.', min(steps), max(steps)
)
FROM gpu HAVING min(steps) < max(steps)

UNION ALL
SELECT 'step_lacking', format(
    'Step {} is left out on rank {} and not on all the others, which may wait for it there. '
    || 'It is not replayed, which skews the gains. Choose the steps with --steps.', min(step), arg_min(rank, (step, rank))
)
FROM (
    SELECT rank, step + 1 AS step, lead(step) OVER (PARTITION BY gpu_id ORDER BY step) > step + 1 AS is_skipped
    FROM step JOIN (SELECT gpu_id, rank FROM gpu QUALIFY steps < max(steps) OVER ()) USING (gpu_id)
) skipped
WHERE is_skipped AND step IN (SELECT step FROM step SEMI JOIN gpu USING (gpu_id))
HAVING count(*) > 0

UNION ALL
SELECT 'unequal_windows', format(
    'The GPUs'' windows last from {:,.1f} to {:,.1f} ms, as when captures start or stop at different times. '
    || 'Figures are means over them, and ranks are compared as if the shorter went on alike.', min(window_ns) / 1e6, max(window_ns) / 1e6
)
FROM gpu WHERE source = 'extent' HAVING stretch(min(window_ns), max(window_ns)) > 1 AND count(DISTINCT process_id) > 1

UNION ALL
SELECT DISTINCT 'step_numbers_differ',
    'Ranks give the same steps different numbers, as when only some have markers, '
    || 'so --by step and --steps mix up their steps.'
FROM (
    SELECT root_id, avg(end_ns - start_ns) AS ns, min(start_ns - zero_ns) AS first_ns, max(end_ns - zero_ns) AS last_ns,
        max(anchor_ns - zero_ns) > min(end_ns - zero_ns) AND min(anchor_ns - zero_ns) < max(start_ns - zero_ns) AS names_two_steps
    FROM step JOIN job_clock USING (gpu_id) JOIN step_anchor USING (gpu_id, step, start_ns)
    WHERE source != 'extent'
    GROUP BY root_id, step
)
GROUP BY root_id
-- Where one step has two numbers, the numbered steps add up to more time than passed.
HAVING bool_or(names_two_steps) OR sum(ns) > max(last_ns) - min(first_ns) + avg(ns) / 2

UNION ALL
SELECT 'group_size_assumed',
    'The capture began after the process groups were made, so each is taken to hold only the GPUs seen to use it. '
    || 'If the job has others, add --gpus N.'
FROM comm_time WHERE is_size_inferred AND NOT $is_size_known HAVING count(*) > 0

UNION ALL
SELECT 'matched_by_timing',
    'The trace does not name process groups, so collectives were matched by their kind and timing.'
    || if($tp * $pp > 1, ' Tensor-parallel groups and stages are taken to be runs of consecutive ranks.', '')
FROM comm_time WHERE arrival_ns IS NOT NULL AND group_name IS NULL HAVING sum(owned_ns) > 0

UNION ALL
SELECT 'collectives_unmatched', format(
    '{:.0f}% of exposed communication has no match on another rank, and stays comm.unsplit.',
    100 * sum(owned_ns) FILTER (arrival_ns IS NULL) / sum(owned_ns)
)
FROM comm_time
WHERE rest_row != 'comm.bubble' AND group_size IS DISTINCT FROM 1 AND (SELECT count(*) > 1 FROM gpu)
HAVING sum(owned_ns) FILTER (arrival_ns IS NULL) > 0.05 * sum(owned_ns)

UNION ALL
SELECT 'above_peak', format(
    'By their shapes, {} kernels run above the GPU''s peak. Check --gpu and --peak-tflops; a GeForce can boost past its rating.',
    count(*)
)
FROM (
    SELECT kernel_id FROM kernel_work WHERE kind != 'conv' AND flops > 0 AND NOT is_tail
    GROUP BY ALL HAVING sum(flops) > 1.02 * sum((duration_ns + 1000 * calls) * own_peak)
)
HAVING count(*) > 0
ORDER BY code, message;
