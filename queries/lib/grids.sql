-- What a kernel's grid says of its work.
-- Makes: is_fixed_grid

-- A persistent matmul launches about a block for each multiprocessor, whatever its size.
CREATE OR REPLACE MACRO is_fixed_grid(blocks, sm_count) AS blocks BETWEEN sm_count / 2 AND 2 * sm_count;
