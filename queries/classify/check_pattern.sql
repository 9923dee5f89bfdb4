-- Fails if $pattern is not a regular expression.
SELECT regexp_matches('', $pattern);
