-- The time of the last event strictly before $as_of.
SELECT max(epoch_ns("time")) AS nanoseconds FROM source WHERE epoch_ns("time") < $as_of;
