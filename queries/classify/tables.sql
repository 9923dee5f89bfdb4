-- What classification works from. Filled from the rule files and the parsed names.

-- The ordered rules: a user's, then the built-in ones.
CREATE OR REPLACE TABLE kernel_rule (
    position INTEGER,  -- the lowest that matches wins
    owner VARCHAR,  -- who owns the kernel's time
    kind VARCHAR,  -- the subdivision of the owner
    precision VARCHAR,  -- of a matmul's operands; NULL leaves it to the precision rules
    tail BOOLEAN  -- a stage of a matmul that gets time but no FLOPs
);

-- Each distinct kernel name, taken apart.
CREATE OR REPLACE TABLE kernel_name (
    name_id UBIGINT,  -- see label
    name VARCHAR,  -- the whole name, spelt alike for both profilers
    function VARCHAR,  -- the qualified function; for a wrapper, followed by <what it wraps>
    short_name VARCHAR  -- for display
);
