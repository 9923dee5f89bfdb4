-- How many of one input's calls ask for a copy.
-- Needs: store/schema
-- Parameters: $first_id
SELECT count(*) AS calls
FROM host_call SEMI JOIN (FROM label WHERE regexp_matches(text, '^cu(da)?Memcpy')) USING (name_id)
WHERE process_id >= $first_id;
