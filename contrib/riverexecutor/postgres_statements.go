package riverexecutor

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// postgresStatements returns the SQL for a schema, which WithSchema has checked.
//
// Each is one statement, and none waits for a locked row. So a worker that is
// paused holds no lock, and a user's open transaction holds up no other task.
//
// A cast to text, OFFSET 0, or ANY in place of an equals sign keeps the planner
// from reading a whole index, as would suit a small table. See also planning.
func postgresStatements(schema string) statements {
	quoted := pgx.Identifier{schema}.Sanitize()
	in := strings.NewReplacer(
		"JOBS", quoted+".river_job",
		"LEASES", quoted+".executor_lease",
		"JOB_STATE", quoted+".river_job_state",
		"ENDED", "'"+schema+"."+topicEnded+"'",
		"CLAIM", "coalesce(attempted_by::text, '')",
		"WORKER", "coalesce(attempted_by[cardinality(attempted_by)], '')",
		"CANCELED", "metadata ? 'cancel_attempted_at'",
		"NOW_MS", "(extract(epoch FROM now()) * 1000)::bigint",
	).Replace
	claim := func(jobs string) string {
		return in(`
			UPDATE JOBS SET state = 'running', attempted_at = now(), attempted_by = ARRAY(SELECT json_array_elements_text($3::json))
			WHERE id = ANY (ARRAY(` + jobs + `)) AND EXISTS (SELECT FROM LEASES WHERE worker = $4)
			RETURNING id, CLAIM, queue, attempt, args, coalesce(metadata ->> 'nonce', ''), metadata ? $2`)
	}
	return statements{
		getSQL: in(`SELECT id, queue, state::text, metadata FROM JOBS WHERE id = $1`),
		changedSQL: in(`
			SELECT wanted::bigint, '', coalesce(state::text, ''), CASE WHEN finalized_at IS NOT NULL THEN metadata END
			FROM json_array_elements_text($1::json) AS wanted
			LEFT JOIN LATERAL (SELECT state, finalized_at, metadata FROM JOBS WHERE id = wanted::bigint OFFSET 0) AS job ON true
			WHERE state IS NULL OR state IN ('running', 'completed', 'cancelled', 'discarded')`),

		// With the priority fixed, the index passes over no job that is not yet due.
		readySQL: in(`
			SELECT DISTINCT source.queue, source.state::text
			FROM jsonb_to_recordset($1::jsonb) AS source(queue text, state JOB_STATE), generate_series(1, 4) AS p, LATERAL (
				SELECT FROM JOBS
				WHERE state = source.state AND queue = source.queue AND priority = p AND scheduled_at <= now()
					AND (source.state = 'available' OR NOT metadata ? $2)
				ORDER BY scheduled_at LIMIT 1) AS job`),
		claimSQL: claim(`
			SELECT id FROM jsonb_to_recordset($1::jsonb) AS want(queue text, state JOB_STATE, n int), LATERAL (
				SELECT id FROM JOBS
				WHERE state = want.state AND queue = want.queue AND scheduled_at <= now()
					AND (want.state = 'available' OR NOT metadata ? $2)
				ORDER BY priority, scheduled_at, id LIMIT want.n FOR UPDATE SKIP LOCKED) AS job`),
		claimAmongSQL: claim(`
			SELECT id FROM jsonb_to_recordset($1::jsonb) AS want(queue text, n int), LATERAL (
				SELECT id FROM JOBS
				WHERE id = ANY (ARRAY(SELECT json_array_elements_text($5::json)::bigint)) AND queue || '' = want.queue
					AND state::text IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now() AND NOT metadata ? $2
				LIMIT want.n FOR UPDATE SKIP LOCKED) AS job`),
		heldSQL: in(`
			SELECT job.* FROM json_array_elements_text($1::json) AS held,
			LATERAL (SELECT id, CLAIM, CANCELED FROM JOBS WHERE id = held::bigint AND state::text = 'running' OFFSET 0) AS job`),
		// A worker of the executor waits while an attempt is counted, so a batch of
		// counts alone does not wait for the disk. A server's crash may lose a count.
		changeSQL: in(`
			WITH change AS MATERIALIZED (
				SELECT c.*, (SELECT true FROM JOBS WHERE id = job FOR UPDATE SKIP LOCKED) AS free
				FROM jsonb_to_recordset($1::jsonb) AS c(job bigint, claim text, new_state JOB_STATE, attempts int, patch jsonb)
			), made AS (
				UPDATE JOBS SET
					state = CASE WHEN CANCELED AND new_state <> 'completed' THEN 'cancelled' ELSE new_state END,
					attempt = attempts,
					attempted_at = CASE WHEN new_state = 'running' THEN now() ELSE attempted_at END,
					scheduled_at = CASE WHEN new_state = 'scheduled' THEN now() ELSE scheduled_at END,
					finalized_at = CASE WHEN CANCELED OR new_state IN ('completed', 'discarded') THEN now() END,
					metadata = CASE
						WHEN patch IS NULL THEN metadata
						WHEN CANCELED AND new_state = 'completed' THEN metadata || '{"output": {"kind": "canceled"}}'
						ELSE metadata || patch END
				FROM change
				WHERE id = ANY (ARRAY[job]) AND free AND state::text = 'running' AND CLAIM = claim
				RETURNING job, claim, state::text, finalized_at
			), effect AS (
				SELECT CASE
					WHEN bool_and(state = 'running') THEN set_config('synchronous_commit', 'off', true)
					WHEN count(finalized_at) > 0 THEN pg_notify(ENDED, (jsonb_agg(job) FILTER (WHERE finalized_at IS NOT NULL))::text)::text
				END AS value FROM made
			)
			SELECT job, claim, state FROM made WHERE (SELECT coalesce(value, '') FROM effect) IS NOT NULL
			UNION ALL
			SELECT job, claim, 'locked' FROM change
			WHERE free IS NULL AND (SELECT state = 'running' AND CLAIM = claim FROM JOBS WHERE id = job)`),

		renewSQL: in(`
			INSERT INTO LEASES VALUES ($1, $2, NOW_MS)
			ON CONFLICT (worker) DO UPDATE SET renewed_ms = excluded.renewed_ms`),
		leasesSQL: in(`SELECT worker, lease_ns, renewed_ms, NOW_MS FROM LEASES`),
		revokeSQL: in(`DELETE FROM LEASES WHERE worker = $1 AND renewed_ms <= $2`),
		unleasedSQL: in(`
			SELECT id, CLAIM, WORKER, attempt, coalesce(extract(epoch FROM now() - attempted_at)::float8, 0),
				coalesce(CASE WHEN WORKER NOT LIKE '` + workerPrefix + `%' THEN args ->> 'timeout_ns' END, '0')
			FROM JOBS
			WHERE state = 'running' AND kind || '' = 'executor' AND WORKER NOT IN (SELECT worker FROM LEASES WHERE worker <> $1)`),

		cleanSQL: []string{in(`
			DELETE FROM JOBS WHERE id = ANY (ARRAY(
				SELECT id FROM JOBS
				WHERE state IN ('completed', 'cancelled', 'discarded') AND finalized_at < now() - make_interval(secs => $1) AND kind || '' = 'executor'
				LIMIT $2 FOR UPDATE SKIP LOCKED))
			RETURNING id`)},
	}
}
