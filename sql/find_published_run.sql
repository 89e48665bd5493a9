-- Run by SQLite on MLflow's own tables.
SELECT runs.experiment_id, runs.run_uuid
FROM tags AS content
JOIN tags AS superseded USING (run_uuid)
JOIN runs USING (run_uuid)
WHERE content.key = $content_tag
  AND content.value = $content
  AND superseded.key = $superseded_tag
  AND superseded.value = 'false'
  AND runs.lifecycle_stage = 'active'
