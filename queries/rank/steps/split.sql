-- Splits a marked step that stands for several, and takes steps from updates where none is marked.
-- Makes: split_step
-- Needs: rank/steps/merged, rank/steps/updates
-- Parameters: $step_pattern, $find_period

-- One row a step, on the host's clock. `pieces` is the number of steps that its marker stood for.
CREATE TABLE split_step AS
WITH resumed AS (
    SELECT weight_update.*, launch_ns AS forward_ns
    FROM weight_update
    ASOF LEFT JOIN (FROM training_launch WHERE is_forward) next
        ON next.process_id = weight_update.process_id AND end_ns <= launch_ns
), habit AS (
    -- An unmarked step begins as the marked ones do, measured from its first matmul.
    SELECT step.process_id, median(step.start_ns - forward_ns)::BIGINT AS offset_ns
    FROM merged_step step
    JOIN resumed ON resumed.process_id = step.process_id AND update_number = updates_before
    GROUP BY ALL
), judged AS (
    SELECT step.*,
        coalesce(advance, quantile_disc(advance, 0.5) OVER (PARTITION BY step.process_id)) AS skip,
        -- A GAN updates twice in each of the steps that the numbers count, and now and then once more.
        quantile_disc(updates // nullif(greatest(advance, 0), 0), 0.5) OVER (PARTITION BY step.process_id) AS usual_updates,
        greatest(if(updates % nullif(greatest(skip, 0), 0) = 0, updates // skip, least(usual_updates, updates)), 1) AS updates_each,
        CASE WHEN updates > 1 AND $step_pattern::VARCHAR IS NULL AND coalesce(skip > 1, second.start_ns > own_end_ns)
            THEN updates // updates_each ELSE 1
        END AS pieces
    FROM merged_step step
    LEFT JOIN weight_update second ON second.process_id = step.process_id AND update_number = updates_before + 2
), cut AS (
    SELECT step.*, CASE WHEN piece = 0 THEN step.start_ns ELSE least(
        greatest(before.end_ns, before.forward_ns + offset_ns), after.start_ns
    ) END AS cut_ns
    FROM (SELECT *, unnest(range(pieces)) AS piece FROM judged) step
    LEFT JOIN habit USING (process_id)
    LEFT JOIN resumed before
        ON before.process_id = step.process_id AND before.update_number = updates_before + piece * updates_each
    LEFT JOIN weight_update after
        ON after.process_id = step.process_id AND after.update_number = before.update_number + 1
), marked AS (
    SELECT process_id, 'markers' AS source, text, number + piece AS number, cut_ns AS start_ns,
        coalesce(lead(cut_ns) OVER (PARTITION BY process_id, start_ns ORDER BY piece), end_ns) AS end_ns,
        pieces, updates // pieces + if(piece = pieces - 1, updates % pieces, 0) AS updates, problem
    FROM cut
), unmarked AS (
    -- Without a range, a kernel of the optimizer's kind is too weak a sign to count steps by.
    SELECT process_id, 'period' AS source, lag(end_ns) OVER (PARTITION BY process_id ORDER BY end_ns) AS start_ns,
        end_ns, 1 AS pieces, 1 AS updates
    FROM weight_update
    ANTI JOIN (FROM marked WHERE problem IS NULL) USING (process_id)
    WHERE is_marked AND $find_period
    QUALIFY update_number > 1
)
FROM marked ANTI JOIN unmarked USING (process_id)
UNION ALL BY NAME
FROM unmarked;
