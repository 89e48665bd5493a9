-- The events that have no time.
SELECT count(*) - count("time") AS events FROM source;
