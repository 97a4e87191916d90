package riverexecutor

import "strconv"

// River compares times as text, so NOW and TIME_OF must have its format.
var sqliteDialect = newDialect("", "",
	"CLAIM", "coalesce(json(attempted_by), '')",
	"WORKER", "coalesce(attempted_by ->> '$[#-1]', '')",
	"CANCELED", "(metadata -> 'cancel_attempted_at' IS NOT NULL)",
	"WITH_CANCEL", "jsonb_set(metadata, '$.cancel_attempted_at', strftime('%FT%H:%M:%fZ'))",
	"NEW_STATE", "(change.value ->> 'new_state')",
	"NOW_MS", "cast(round(unixepoch('subsec') * 1000) AS integer)",
	"NOW", "datetime('now', 'subsec')",
	"AMONG[", "IN (", "]AMONG", ")",
	"MS_OF[", "cast(round(unixepoch(", "]MS_OF", ", 'subsec') * 1000) AS integer)",
	"TIME_OF[", "datetime((", "]TIME_OF", ") / 1000.0, 'unixepoch', 'subsec')",
	"BYTES_OF[", "cast(json(", "]BYTES_OF", ") AS blob)",
	"WITHOUT_VALUE", "json_remove(metadata, '$.output.value')",
	"NUMBERS_1", "SELECT value FROM json_each($1)",
	"TEXTS_1", "SELECT value FROM json_each($1)",
	"PLAIN_STATE", "+state",
	"PLAIN_QUEUE", "+queue",
	"PLAIN_KIND", "+kind",
	"SERIAL PRIMARY KEY", "integer PRIMARY KEY AUTOINCREMENT",
	"JSON_TYPE", "blob",
)

var inSQLite = sqliteDialect.fill

// sqliteTriggers: see tables.
const sqliteTriggers = `
	CREATE TRIGGER IF NOT EXISTS executor_on_update AFTER UPDATE OF state ON JOBS
	WHEN OLD.state <> NEW.state AND (NEW.finalized_at IS NOT NULL OR NEW.state = 'pending') AND NEW.kind = 'executor'
		AND coalesce(NEW.metadata -> 'parent', NEW.metadata -> 'steps') IS NOT NULL
	BEGIN
		UPDATE CHILDREN SET state = NEW.state, metadata = NEW.metadata WHERE job = OLD.id AND state IS NULL AND NEW.finalized_at IS NOT NULL;
		INSERT INTO EVENTS (job, ended, counts) VALUES (OLD.id, NEW.finalized_at IS NOT NULL, changes() > 0);
	END;
	CREATE TRIGGER IF NOT EXISTS executor_on_delete AFTER DELETE ON JOBS
	WHEN OLD.finalized_at IS NULL AND OLD.kind = 'executor' AND coalesce(OLD.metadata -> 'parent', OLD.metadata -> 'steps') IS NOT NULL
	BEGIN
		UPDATE CHILDREN SET state = 'cancelled' WHERE job = OLD.id AND state IS NULL;
		INSERT INTO EVENTS (job, ended, counts) VALUES (OLD.id, true, changes() > 0);
	END;`

// claimInSQLite claims, for each function, the first jobs that are due and meet
// a condition. A LIMIT cannot refer to want, so the largest is used for all.
func claimInSQLite(condition string) string {
	return inSQLite(`
		UPDATE river_job SET state = 'running', attempted_at = NOW, attempted_by = jsonb(?3)
		WHERE id IN (SELECT id FROM (
			SELECT job.id, want.value ->> 'n' AS n, row_number() OVER (PARTITION BY substr(job.queue, 4) ORDER BY job.priority, job.scheduled_at, job.id) AS place
			FROM json_each(?1) AS want CROSS JOIN json_each((
				SELECT json_group_array(id) FROM (
					SELECT id FROM river_job WHERE scheduled_at <= NOW AND ` + condition + `
					ORDER BY priority, scheduled_at, id LIMIT (SELECT max(value ->> 'n') FROM json_each(?1))))) AS found
				CROSS JOIN river_job AS job ON job.id = found.value
			WHERE NOT ` + isPaused("want.value ->> 'queue'") + `) WHERE place <= n)
			AND EXISTS (SELECT true FROM executor_lease WHERE worker = ?4)
		RETURNING id, CLAIM, queue, priority, attempt, json(args), BYTES_OF[json_remove(metadata, '$.error')]BYTES_OF, metadata -> ?2 IS NOT NULL`)
}

// insertInSQLite inserts the rows in ?2 if a condition holds.
func insertInSQLite(condition string) string {
	return inSQLite(`
		INSERT INTO river_job (kind, max_attempts, created_at, scheduled_at, queue, args, metadata)
		SELECT 'executor', ` + strconv.Itoa(maxAttempts) + `, NOW, NOW, value ->> 'queue', jsonb(value -> 'args'), jsonb(value -> 'metadata')
		FROM json_each(?2) WHERE ` + condition)
}

// A plus sign before a column keeps SQLite from choosing that column's index.
var sqliteStatements = statements{
	getSQL: `SELECT id, queue, state, cast(json(metadata) AS blob) FROM river_job WHERE id = ?1`,
	changedSQL: inSQLite(`
		SELECT wanted.value, '', coalesce(` + stateForFutures + `, '') AS shown, CASE WHEN finalized_at IS NOT NULL THEN cast(json(metadata) AS blob) END
		FROM json_each(?1) AS wanted LEFT JOIN river_job ON river_job.id = wanted.value
		WHERE shown IN ('', 'pending', 'running', 'completed', 'cancelled', 'discarded')`),

	versionSQL: `PRAGMA data_version`, // which counts other connections' commits, and reads makes none

	// With the priority fixed, the index passes over no job that is not yet
	// due.
	readySQL: inSQLite(`
		SELECT q.value, s.value FROM json_each(?3) AS s CROSS JOIN json_each(?1) AS q
		WHERE (SELECT true FROM river_job WHERE state = s.value) AND (
			SELECT true FROM river_job
			WHERE state = s.value AND queue = q.value AND priority IN (1, 2, 3, 4) AND scheduled_at <= NOW
				AND (state = 'available' OR metadata -> ?2 IS NULL))
			AND NOT ` + isPaused("q.value")),
	claimSQL: claimInSQLite(`
		state = want.value ->> 'state' AND queue = want.value ->> 'queue' AND priority IN (1, 2, 3, 4) AND (state = 'available' OR metadata -> ?2 IS NULL)`),
	claimAmongSQL: claimInSQLite(`
		id IN (SELECT value FROM json_each(?5)) AND +queue = want.value ->> 'queue'
		AND +state IN ('available', 'scheduled', 'retryable') AND metadata -> ?2 IS NULL`),
	heldSQL: inSQLite(`SELECT id, CLAIM, CANCELED FROM river_job WHERE id IN (SELECT value FROM json_each(?1)) AND +state = 'running'`),
	changeSQL: inSQLite(`
		UPDATE river_job SET
			state = iif(CANCELED AND change.value ->> 'in_version_1' IS NULL, 'cancelled', NEW_STATE),
			attempt = change.value ->> 'attempts',
			queue = coalesce(change.value ->> 'new_queue', queue),
			attempted_at = iif(NEW_STATE = 'running', NOW, attempted_at),
			scheduled_at = iif(NEW_STATE IN ('scheduled', 'retryable'), TIME_OF[NOW_MS + ceil(1000 * coalesce(change.value ->> 'delay_s', 0))]TIME_OF, scheduled_at),
			finalized_at = iif(CANCELED OR NEW_STATE IN ('completed', 'cancelled', 'discarded'), NOW, NULL),
			metadata = jsonb_patch(iif(change.value -> '$.patch.error' IS NULL, metadata, jsonb_remove(metadata, '$.error')),
				iif(CANCELED AND change.value -> '$.patch.output' IS NOT NULL, '{"output": {"kind": "canceled"}}', coalesce(change.value -> 'patch', '{}')))
		FROM json_each(?1) AS change
		WHERE river_job.id = change.value ->> 'job' AND +state = 'running' AND CLAIM = change.value ->> 'claim'
			AND (change.value ->> 'starts' IS NULL OR NOT ` + isPaused("queue") + `)
		RETURNING id, CLAIM, state`),

	// changes() is the number of rows that the statement before has changed.
	startSQL: []string{
		inSQLite(`
			UPDATE river_job SET queue = ?1 ->> 'new_queue', metadata = jsonb_patch(metadata, '{"steps": true}')
			WHERE id = ?1 ->> 'job' AND +state = 'running' AND CLAIM = ?1 ->> 'claim'`),
		inSQLite(`
			INSERT INTO STEPS (step, parent, callee, size, input, remaining, wake_ms)
			SELECT ?1 ->> 'step', ?1 ->> 'job', ?1 ->> 'callee', ?1 ->> 'size', ?1 ->> 'input', ?1 ->> 'size', NOW_MS + (?1 ->> 'sleep_ms')
			WHERE changes() > 0 ON CONFLICT DO NOTHING`),
		insertInSQLite(`changes() > 0`),
		inSQLite(`INSERT INTO CHILDREN (job, step, ordinal) SELECT id, ?1 ->> 'step', metadata ->> 'ordinal' FROM river_job ORDER BY id DESC LIMIT changes()`),
	},
	fireSQL: []string{
		insertInSQLite(`(SELECT ` + wasFreeAt("job", "(?1 ->> 'due_ns')") + ` FROM SCHEDULES WHERE key = ?1 ->> 'key' AND due_ns = ?1 ->> 'last_ns')`),
		inSQLite(`
			UPDATE SCHEDULES SET due_ns = ?1 ->> 'due_ns', job = iif(changes() > 0, last_insert_rowid(), job)
			WHERE key = ?1 ->> 'key' AND due_ns = ?1 ->> 'last_ns'`),
	},

	renewSQL:  inSQLite(`INSERT INTO executor_lease VALUES (?1, ?2, NOW_MS) ON CONFLICT (worker) DO UPDATE SET renewed_ms = excluded.renewed_ms`),
	leasesSQL: inSQLite(`SELECT worker, lease_ns, renewed_ms, NOW_MS FROM executor_lease`),
	revokeSQL: `DELETE FROM executor_lease WHERE worker = ?1 AND renewed_ms <= ?2`,
	unleasedSQL: inSQLite(`
		SELECT id, CLAIM, WORKER, attempt, coalesce(unixepoch('subsec') - unixepoch(attempted_at, 'subsec'), 0),
			coalesce(iif(WORKER NOT LIKE '` + workerPrefix + `%', args ->> 'timeout_ns', NULL), 0)
		FROM river_job
		WHERE state = 'running' AND +kind = 'executor' AND WORKER NOT IN (SELECT worker FROM executor_lease WHERE worker <> ?1)`),

	// River adds a notification at each insert, and keeps it for five minutes.
	cleanSQL: []string{`
		DELETE FROM river_job WHERE id IN (
			SELECT id FROM river_job
			WHERE state IN ('completed', 'cancelled', 'discarded') AND +kind = 'executor'
				AND finalized_at < datetime('now', 'subsec', -?1 || ' seconds')
			LIMIT ?2)
		RETURNING id`, `
		DELETE FROM river_notification WHERE id IN (
			SELECT id FROM river_notification WHERE created_at < datetime('now', '-5 minutes') LIMIT ?2)
		RETURNING id`,
	},
}
