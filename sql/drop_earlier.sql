-- Drops the events that are too old for a fit.
DELETE FROM events WHERE nanoseconds < $begin;
