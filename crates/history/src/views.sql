-- DuckDB's views of a fabwatch history: topology, events, findings, rises and samples.

-- A row for each port when it was first seen, and whenever it or its node changed.
CREATE OR REPLACE VIEW topology AS
FROM read_parquet('{root}/topology/*.parquet', union_by_name = true);

CREATE OR REPLACE VIEW events AS
FROM read_parquet('{root}/events/*.parquet', union_by_name = true);

{findings}
-- For a moment, a merged file lies beside those that it replaces.
CREATE OR REPLACE VIEW fabwatch_files AS
WITH named AS (
  SELECT file, parse_filename(file)[1:12]::BIGINT AS first_sweep,
    parse_filename(file)[14:25]::BIGINT AS last_sweep, file LIKE '%rollup.parquet' AS rolled_up
  FROM glob('{root}/samples/*.parquet'))
FROM named
QUALIFY last_sweep > coalesce(max(last_sweep) OVER (ORDER BY first_sweep, last_sweep DESC, rolled_up DESC
  ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0);

-- A row for each port in each sweep: how much each counter rose, and how fast.
CREATE OR REPLACE VIEW rises AS
WITH stored AS (
  FROM read_parquet('{root}/samples/*.parquet', union_by_name = true, filename = true)
  UNION ALL BY NAME
  SELECT NULL::BIGINT AS twin, NULL::VARCHAR AS reason, NULL::BIGINT AS quality,
    NULL::BIGINT AS span_us, NULL::BIGINT AS span_us_step,
    {absent}
  WHERE false),
whole AS (
  SELECT stored.*, rolled_up, concat_ws(' ', '', {voiding}, '') AS voided,
    CASE technology WHEN 'omnipath' THEN 8 ELSE 4 END AS bytes_per_count,
    {shares}
  FROM stored JOIN (
    SELECT file, rolled_up, technology FROM fabwatch_files ASOF LEFT JOIN (
      SELECT sweep, any_value(technology) AS technology FROM topology WHERE slot = 0 GROUP BY sweep)
    ON last_sweep >= sweep) ON filename = file)
SELECT * EXCLUDE (voided) REPLACE (coalesce(twin, 0) AS twin),
    {rates}
FROM whole;

CREATE OR REPLACE MACRO fabwatch_wrap(total) AS (total & 18446744073709551615)::UBIGINT;

-- The same with each counter's total, which goes on rising when somebody clears the counter.
CREATE OR REPLACE VIEW samples AS
SELECT time, guid, port, twin, reason, rolled_up, span_us, quality, {flags},
    CASE WHEN reason IS NULL THEN timezone('UTC', make_timestamp((coalesce(sum(span_us) OVER so_far, 0)
      + sum(span_us_step) OVER so_far)::BIGINT)) END AS read_at,
    {totals},
    COLUMNS('_per_second$')
FROM rises
WINDOW so_far AS (PARTITION BY guid, port, twin, filename ORDER BY time ROWS UNBOUNDED PRECEDING);
