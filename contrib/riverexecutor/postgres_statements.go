package riverexecutor

import (
	"strconv"

	"github.com/jackc/pgx/v5"
)

// postgresDialect is for a schema, which WithSchema has checked.
//
// A cast to text, OFFSET 0, or ANY in place of an equals sign keeps the planner
// from reading a whole index, as would suit a small table. See also planning.
func postgresDialect(schema string) dialect {
	quoted := pgx.Identifier{schema}.Sanitize() + "."
	return newDialect(quoted, `SELECT pg_advisory_xact_lock(hashtextextended('riverexecutor events `+schema+`', 0)), set_config('lock_timeout', '50ms', true), $1::json`,
		"JOB_STATE", quoted+"river_job_state",
		"ON_END", quoted+"executor_on_end",
		"ENDED", "'"+schema+"."+topicEnded+"'",
		"CLAIM", "coalesce(attempted_by::text, '')",
		"WORKER", "coalesce(attempted_by[cardinality(attempted_by)], '')",
		"CANCELED", "metadata ? 'cancel_attempted_at'",
		"WITH_CANCEL", "metadata || jsonb_build_object('cancel_attempted_at', now())",
		"NOW_MS", "(extract(epoch FROM now()) * 1000)::bigint",
		"NOW", "now()",
		"AMONG[", "= ANY (ARRAY(", "]AMONG", "))",
		"MS_OF[", "(extract(epoch FROM ", "]MS_OF", ") * 1000)::bigint",
		"TIME_OF[", "to_timestamp((", "]TIME_OF", ") / 1000.0)",
		"BYTES_OF[", "(", "]BYTES_OF", ")",
		"WITHOUT_VALUE", "metadata #- '{output,value}'",
		"NUMBERS_1", "SELECT json_array_elements_text($1::json)::bigint",
		"TEXTS_1", "SELECT json_array_elements_text($1::json)",
		"PLAIN_STATE", "state::text",
		"PLAIN_QUEUE", "queue || ''",
		"PLAIN_KIND", "kind || ''",
		"SERIAL", "bigint GENERATED ALWAYS AS IDENTITY",
		"JSON_TYPE", "jsonb",
	)
}

// postgresTriggers: see tables.
const postgresTriggers = `
	CREATE FUNCTION ON_END() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$ BEGIN
		IF TG_OP = 'DELETE' OR NEW.finalized_at IS NOT NULL THEN
			UPDATE CHILDREN SET state = coalesce(NEW.state::text, 'cancelled'), metadata = NEW.metadata WHERE job = OLD.id AND state IS NULL;
			INSERT INTO EVENTS (job, ended, counts) VALUES (OLD.id, true, FOUND);
		ELSE
			INSERT INTO EVENTS (job, ended, counts) VALUES (OLD.id, false, false);
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER executor_on_update AFTER UPDATE ON JOBS FOR EACH ROW
		WHEN (OLD.state <> NEW.state AND (NEW.finalized_at IS NOT NULL OR NEW.state = 'pending') AND NEW.kind = 'executor' AND NEW.metadata ?| '{parent,steps}')
		EXECUTE FUNCTION ON_END();
	CREATE TRIGGER executor_on_delete AFTER DELETE ON JOBS FOR EACH ROW
		WHEN (OLD.finalized_at IS NULL AND OLD.kind = 'executor' AND OLD.metadata ?| '{parent,steps}')
		EXECUTE FUNCTION ON_END();`

// postgresStatements returns the SQL that is PostgreSQL's own.
//
// Each is one statement, so a worker that is paused holds no lock. No claim or
// change waits for a locked row, so a user's open transaction holds up no other
// task.
func postgresStatements(d dialect) statements {
	in := d.fill
	claim := func(condition string) string {
		return in(`
			UPDATE JOBS SET state = 'running', attempted_at = now(), attempted_by = ARRAY(SELECT json_array_elements_text($3::json))
			WHERE id = ANY (ARRAY(SELECT id FROM (
				SELECT id, n, row_number() OVER (PARTITION BY substr(want.queue, 4) ORDER BY priority, scheduled_at, id) AS place
				FROM jsonb_to_recordset($1::jsonb) AS want(queue text, state text, n int), LATERAL (
					SELECT id, priority, scheduled_at FROM JOBS WHERE scheduled_at <= now() AND ` + condition + `
					ORDER BY priority, scheduled_at, id LIMIT want.n FOR UPDATE SKIP LOCKED) AS job
				WHERE NOT ` + isPaused("want.queue") + `) AS found WHERE place <= n))
			AND EXISTS (SELECT FROM LEASES WHERE worker = $4)
			RETURNING id, CLAIM, queue, priority, attempt, args, metadata - 'error', metadata ? $2`)
	}
	insert := func(condition string) string {
		return `
			INSERT INTO JOBS (kind, max_attempts, queue, args, metadata)
			SELECT 'executor', ` + strconv.Itoa(maxAttempts) + `, value ->> 'queue', (value -> 'args')::jsonb, (value -> 'metadata')::jsonb
			FROM json_array_elements($2::json) WHERE ` + condition + ` RETURNING id, metadata`
	}
	return statements{
		getSQL: in(`SELECT id, queue, state::text, metadata FROM JOBS WHERE id = $1`),
		changedSQL: in(`
			SELECT wanted::bigint, '', coalesce(state, ''), CASE WHEN finalized_at IS NOT NULL THEN metadata END
			FROM json_array_elements_text($1::json) AS wanted
			LEFT JOIN LATERAL (SELECT ` + stateForFutures + ` AS state, finalized_at, metadata FROM JOBS WHERE id = wanted::bigint OFFSET 0) AS job ON true
			WHERE state IS NULL OR state IN ('pending', 'running', 'completed', 'cancelled', 'discarded')`),

		// With the priority fixed, the index passes over no job that is not yet
		// due.
		readySQL: in(`
			SELECT DISTINCT source.queue, source.state::text
			FROM (SELECT queue, state::JOB_STATE FROM json_array_elements_text($1::json) AS queue, json_array_elements_text($3::json) AS state) AS source,
			generate_series(1, 4) AS p, LATERAL (
				SELECT FROM JOBS
				WHERE state = source.state AND queue = source.queue AND priority = p AND scheduled_at <= now()
					AND (source.state = 'available' OR NOT metadata ? $2)
				ORDER BY scheduled_at LIMIT 1) AS job
			WHERE NOT ` + isPaused("source.queue")),
		claimSQL: claim(`state = want.state::JOB_STATE AND queue = want.queue AND (want.state = 'available' OR NOT metadata ? $2)`),
		claimAmongSQL: claim(`
			id = ANY (ARRAY(SELECT json_array_elements_text($5::json)::bigint)) AND queue || '' = want.queue
			AND state::text IN ('available', 'scheduled', 'retryable') AND NOT metadata ? $2`),
		heldSQL: in(`
			SELECT job.* FROM json_array_elements_text($1::json) AS held,
			LATERAL (SELECT id, CLAIM, CANCELED FROM JOBS WHERE id = held::bigint AND state::text = 'running' OFFSET 0) AS job`),
		// A worker of the executor waits while an attempt is counted, so a
		// batch of counts alone does not wait for the disk. A server's crash
		// may lose a count.
		changeSQL: in(`
			WITH change AS MATERIALIZED (
				SELECT c.*, (SELECT true FROM JOBS WHERE id = job FOR UPDATE SKIP LOCKED) AS free
				FROM jsonb_to_recordset($1::jsonb) AS c(
					job bigint, claim text, new_state JOB_STATE, attempts int, starts bool, delay_s float8, new_queue text, patch jsonb, in_version_1 bool)
			), made AS (
				UPDATE JOBS SET
					state = CASE WHEN CANCELED AND in_version_1 IS NULL THEN 'cancelled' ELSE new_state END,
					attempt = attempts,
					queue = coalesce(new_queue, queue),
					attempted_at = CASE WHEN new_state = 'running' THEN now() ELSE attempted_at END,
					scheduled_at = CASE WHEN new_state IN ('scheduled', 'retryable') THEN now() + make_interval(secs => coalesce(delay_s, 0)) ELSE scheduled_at END,
					finalized_at = CASE WHEN CANCELED OR new_state IN ('completed', 'cancelled', 'discarded') THEN now() END,
					metadata = CASE
						WHEN patch IS NULL THEN metadata
						WHEN CANCELED AND patch ? 'output' THEN metadata || '{"output": {"kind": "canceled"}}'
						ELSE metadata || patch END
				FROM change
				WHERE id = ANY (ARRAY[job]) AND free AND state::text = 'running' AND CLAIM = claim
					AND (starts IS NULL OR NOT ` + isPaused("queue") + `)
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

		startSQL: []string{in(`
			WITH new AS (
				SELECT * FROM json_to_record($1::json) AS new(job bigint, claim text, new_queue text, step text, callee text, size int, input text, sleep_ms bigint)
			), marked AS (
				UPDATE JOBS SET queue = new_queue, metadata = metadata || '{"steps": true}' FROM new
				WHERE id = ANY (ARRAY[job]) AND state::text = 'running' AND CLAIM = claim RETURNING new.*
			), started AS (
				INSERT INTO STEPS (step, parent, callee, size, input, remaining, wake_ms)
				SELECT step, job, callee, size, input, size, NOW_MS + sleep_ms FROM marked ON CONFLICT DO NOTHING RETURNING step
			), inserted AS (` + insert(`EXISTS (SELECT FROM started)`) + `)
			INSERT INTO CHILDREN (job, step, ordinal) SELECT id, (SELECT step FROM started), (metadata ->> 'ordinal')::int FROM inserted`)},
		fireSQL: []string{in(`
			WITH firing AS (
				SELECT * FROM json_to_record($1::json) AS firing(key text, last_ns bigint, due_ns bigint)
			), won AS (
				SELECT job, firing.due_ns FROM SCHEDULES AS s, firing WHERE s.key = firing.key AND s.due_ns = last_ns FOR UPDATE OF s
			), inserted AS (` + insert(`(SELECT `+wasFreeAt("won.job", "won.due_ns")+` FROM won)`) + `)
			UPDATE SCHEDULES SET due_ns = won.due_ns, job = coalesce((SELECT id FROM inserted), won.job) FROM won
			WHERE key = (SELECT key FROM firing)`)},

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
