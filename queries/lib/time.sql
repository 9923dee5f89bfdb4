-- Instants.
-- Makes: before_everything, after_everything, without_drift, middle, stretch
-- Makes: captures_apart_ns, ranks_apart_ns, is_much_between

-- These leave room for subtraction.
CREATE OR REPLACE MACRO before_everything() AS -4000000000000000000;
CREATE OR REPLACE MACRO after_everything() AS 4000000000000000000;

-- A GPU's time, less what its clock has gained since `origin_ns`. NULL means no drift.
CREATE OR REPLACE MACRO without_drift(time_ns, drift, origin_ns) AS
    time_ns - coalesce((drift * (time_ns - origin_ns))::BIGINT, 0);

-- Stands for a whole call. Old traces round to microseconds, so its edges can touch a neighbour.
CREATE OR REPLACE MACRO middle(start_ns, end_ns) AS start_ns + (end_ns - start_ns) // 2;

-- Scales a window's totals up to a clearly longer one's. Only windows that no steps bound need it.
CREATE OR REPLACE MACRO stretch(window_ns, to_ns) AS if(to_ns > 1.05 * window_ns, to_ns / window_ns, 1);

-- Captures with more time between them did not run together, if their hosts' clocks agree.
CREATE OR REPLACE MACRO captures_apart_ns() AS 10e9;

-- Ranks of one job run at the same time, but their hosts' clocks may be minutes apart.
CREATE OR REPLACE MACRO ranks_apart_ns() AS 3600e9;

-- Whether a step would be clearly too short without the time between its marker and the next.
CREATE OR REPLACE MACRO is_much_between(between_ns, step_ns) AS between_ns > 0.05 * step_ns;
