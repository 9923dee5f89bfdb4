-- The lengths that tell one kind of idle time from another.
-- Makes: queue_latency_ns, long_gap_ns, long_silence_ns, gap_cell, is_plain_gap, sync_cost_ns, nearly_full_queue
-- Makes: clock_slack_ns, may_follow

-- A queued kernel starts within this long; a longer wait is for something else.
CREATE OR REPLACE MACRO queue_latency_ns() AS 30000;

-- No launch takes the host this long, so it was doing something else.
CREATE OR REPLACE MACRO long_gap_ns() AS 1000000;

-- Only so long a wait can be told from chance by its timing alone.
CREATE OR REPLACE MACRO long_silence_ns() AS 10000000;

-- No long gap fits in one of these cells, so sorting them in place of every event finds them all.
CREATE OR REPLACE MACRO gap_cell(time_ns) AS time_ns // (long_gap_ns() // 2);

-- By far the most gaps are the short ones between queued kernels, and need no further look.
CREATE OR REPLACE MACRO is_plain_gap(start_ns, busy_until_ns, slot_start_ns, call_end_ns) AS
    busy_until_ns >= slot_start_ns AND start_ns - busy_until_ns <= queue_latency_ns()
    AND coalesce(call_end_ns <= busy_until_ns, false);

-- A synchronising call takes this long even if there is nothing to wait for.
CREATE OR REPLACE MACRO sync_cost_ns() AS 5000;

-- NVIDIA's queue holds a little over 1,000 launches, and calls begin to block near that.
CREATE OR REPLACE MACRO nearly_full_queue() AS 900;

-- The host's and a GPU's clocks may differ by this much without being corrected.
CREATE OR REPLACE MACRO clock_slack_ns() AS 200000;

-- Whether work on one GPU can have waited for other work. Old traces round to microseconds.
CREATE OR REPLACE MACRO may_follow(source_end_ns, start_ns) AS source_end_ns <= start_ns + 2000;
