-- What the counter tells the other queries in this folder. counted.sql drops these tables.

-- The operators that have a rule.
CREATE OR REPLACE TEMP TABLE operator_rule (
    name VARCHAR,  -- the operator
    is_matmul BOOLEAN,  -- otherwise only its memory traffic is counted
    partner VARCHAR  -- the operator that holds sizes which this one lacks
);

-- The cost of each distinct call that could be counted.
CREATE OR REPLACE TEMP TABLE call_cost (
    name_id UBIGINT,  -- the operator
    shape_id UBIGINT,  -- its arguments
    partner_id UBIGINT,  -- its partner's arguments
    cost_id BIGINT  -- see operator_cost
);
