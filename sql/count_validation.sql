-- The events that the source gives as its validation part.
SELECT count(*) AS events FROM source WHERE part = 'validation';
