package riverexecutor

import "strings"

// inSQLite fills in the expressions that several statements share. River
// compares times as text, so NOW must have this format.
var inSQLite = strings.NewReplacer(
	"CLAIM", "coalesce(json(attempted_by), '')",
	"WORKER", "coalesce(attempted_by ->> '$[#-1]', '')",
	"CANCELED", "(metadata -> 'cancel_attempted_at' IS NOT NULL)",
	"NEW_STATE", "(change.value ->> 'new_state')",
	"NOW_MS", "cast(unixepoch('subsec') * 1000 AS integer)",
	"NOW", "datetime('now', 'subsec')",
).Replace

// claimInSQLite claims, for each want, the first jobs that are due and meet a
// condition. A LIMIT cannot refer to want, so the largest is used for all.
func claimInSQLite(condition string) string {
	return inSQLite(`
		UPDATE river_job SET state = 'running', attempted_at = NOW, attempted_by = jsonb(?3)
		WHERE id IN (
			SELECT job.value FROM json_each(?1) AS want, json_each((
				SELECT json_group_array(id) FROM (
					SELECT id FROM river_job WHERE scheduled_at <= NOW AND ` + condition + `
					ORDER BY priority, scheduled_at, id LIMIT (SELECT max(value ->> 'n') FROM json_each(?1))))) AS job
			WHERE job.key < want.value ->> 'n')
			AND EXISTS (SELECT true FROM executor_lease WHERE worker = ?4)
		RETURNING id, CLAIM, queue, attempt, json(args), coalesce(metadata ->> 'nonce', ''), metadata -> ?2 IS NOT NULL`)
}

// A plus sign before a column keeps SQLite from choosing that column's index.
var sqliteStatements = statements{
	getSQL: `SELECT id, queue, state, cast(json(metadata) AS blob) FROM river_job WHERE id = ?1`,
	changedSQL: `
		SELECT wanted.value, '', coalesce(state, ''), CASE WHEN finalized_at IS NOT NULL THEN cast(json(metadata) AS blob) END
		FROM json_each(?1) AS wanted LEFT JOIN river_job ON river_job.id = wanted.value
		WHERE state IS NULL OR state IN ('running', 'completed', 'cancelled', 'discarded')`,

	versionSQL: `PRAGMA data_version`, // which counts other connections' commits, and reads makes none

	// With the priority fixed, the index passes over no job that is not yet due.
	readySQL: inSQLite(`
		SELECT source.value ->> 'queue', source.value ->> 'state' FROM json_each(?1) AS source
		WHERE (
			SELECT true FROM river_job
			WHERE state = source.value ->> 'state' AND queue = source.value ->> 'queue' AND priority IN (1, 2, 3, 4) AND scheduled_at <= NOW
				AND (state = 'available' OR metadata -> ?2 IS NULL))`),
	claimSQL: claimInSQLite(`
		state = want.value ->> 'state' AND queue = want.value ->> 'queue' AND (state = 'available' OR metadata -> ?2 IS NULL)`),
	claimAmongSQL: claimInSQLite(`
		id IN (SELECT value FROM json_each(?5)) AND +queue = want.value ->> 'queue'
		AND +state IN ('available', 'scheduled', 'retryable') AND metadata -> ?2 IS NULL`),
	heldSQL: inSQLite(`SELECT id, CLAIM, CANCELED FROM river_job WHERE id IN (SELECT value FROM json_each(?1)) AND +state = 'running'`),
	changeSQL: inSQLite(`
		UPDATE river_job SET
			state = iif(CANCELED AND NEW_STATE <> 'completed', 'cancelled', NEW_STATE),
			attempt = change.value ->> 'attempts',
			attempted_at = iif(NEW_STATE = 'running', NOW, attempted_at),
			scheduled_at = iif(NEW_STATE = 'scheduled', NOW, scheduled_at),
			finalized_at = iif(CANCELED OR NEW_STATE IN ('completed', 'discarded'), NOW, NULL),
			metadata = jsonb_patch(metadata, iif(CANCELED AND NEW_STATE = 'completed',
				'{"output": {"kind": "canceled"}}', coalesce(change.value -> 'patch', '{}')))
		FROM json_each(?1) AS change
		WHERE river_job.id = change.value ->> 'job' AND +state = 'running' AND CLAIM = change.value ->> 'claim'
		RETURNING id, CLAIM, state`),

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
