package riverexecutor

import (
	"slices"
	"strings"
)

// A dialect lets one text of SQL serve both engines. It replaces each word in
// capitals that is not SQL's own: the tables below, and those that its engine
// gives to newDialect.
//
//	x AMONG[query]AMONG     x is one of the query's rows, and is looked up by index
//	MS_OF[t]MS_OF           a time in milliseconds since 1970; TIME_OF is the reverse
//	BYTES_OF[j]BYTES_OF     JSON, in the form that metadata can scan
//	NUMBERS_1, TEXTS_1      a query for the items of the list in $1
//	PLAIN_STATE             that column, where its index is not to be used
type dialect struct {
	fill func(string) string
	// lockEvents keeps two transactions from settling at once. It is empty if
	// any two that write take turns.
	lockEvents string
}

func newDialect(schema, lockEvents string, words ...string) dialect {
	for word, table := range map[string]string{
		"JOBS": "river_job", "LEASES": "executor_lease", "STEPS": "executor_step", "CHILDREN": "executor_child",
		"EVENTS": "executor_event", "PAUSES": "executor_pause", "SCHEDULES": "executor_schedule",
	} {
		words = append(words, word, schema+table)
	}
	return dialect{strings.NewReplacer(words...).Replace, lockEvents}
}

// tables are ours. docs/durable.md describes them.
//
// Each engine adds triggers. When a child or a parent ends, whoever ends it,
// they copy a child's result to CHILDREN and add an event, as they also do when
// a parent is suspended. See settle.go.
const tables = `
	CREATE TABLE IF NOT EXISTS LEASES (worker text PRIMARY KEY, lease_ns bigint NOT NULL, renewed_ms bigint NOT NULL);
	CREATE TABLE IF NOT EXISTS STEPS (
		step text PRIMARY KEY, parent bigint NOT NULL, callee text NOT NULL, size integer NOT NULL, input text NOT NULL,
		remaining integer NOT NULL, failed integer, wake_ms bigint NOT NULL);
	CREATE INDEX IF NOT EXISTS executor_step_parent ON STEPS (parent);
	CREATE TABLE IF NOT EXISTS CHILDREN (job bigint PRIMARY KEY, step text NOT NULL, ordinal integer NOT NULL, state text, metadata JSON_TYPE);
	CREATE INDEX IF NOT EXISTS executor_child_step ON CHILDREN (step);
	CREATE TABLE IF NOT EXISTS PAUSES (hash text PRIMARY KEY, name text NOT NULL);
	CREATE TABLE IF NOT EXISTS SCHEDULES (key text PRIMARY KEY, due_ns bigint NOT NULL, job bigint);
	CREATE TABLE IF NOT EXISTS EVENTS (id SERIAL PRIMARY KEY, job bigint NOT NULL, ended boolean NOT NULL, counts boolean NOT NULL);`

// isPaused is the condition that the function of a queue is paused.
func isPaused(queue string) string {
	return `coalesce((SELECT true FROM PAUSES WHERE hash = substr(` + queue + `, 4)), false)`
}

// wasFreeAt is the condition that a schedule's last job, if there is one, had
// ended at a time in nanoseconds.
func wasFreeAt(job, ns string) string {
	return `coalesce((SELECT coalesce(MS_OF[finalized_at]MS_OF <= ` + ns + ` / 1000000, false) FROM JOBS WHERE id = ` + job + `), true)`
}

// stateForFutures is a job's state, but pending for any that has been
// suspended.
const stateForFutures = `CASE WHEN finalized_at IS NULL AND metadata ->> 'waits_for' = '` + forSteps + `' THEN 'pending' ELSE PLAIN_STATE END`

// standingOf is the standing of a job.
const standingOf = `CASE
	WHEN PLAIN_STATE = 'running' THEN '` + isRunning + `'
	WHEN PLAIN_STATE = 'completed' AND metadata -> 'output' ->> 'kind' = '` + succeeded + `' THEN '` + hasSucceeded + `'
	WHEN finalized_at IS NOT NULL THEN '` + hasFailed + `'
	WHEN PLAIN_STATE = 'pending' OR scheduled_at > NOW AND metadata ->> 'waits_for' = '` + forSteps + `' THEN '` + isSuspended + `'
	WHEN scheduled_at > NOW OR PLAIN_STATE = 'scheduled' AND metadata ->> 'waits_for' = '` + forDecoder + `' THEN '` + isDelayed + `'
	ELSE '` + isWaiting + `' END`

// sharedStatements is the SQL that is the same for both engines, but for their
// dialects.
type sharedStatements struct {
	// stepsSQL takes a parent, and gives the columns of a storedStep for each
	// of its steps.
	stepsSQL string
	// resultsSQL takes a list of steps that have ended. It gives the columns of
	// a child for each of their children, or for the one whose failure ended
	// its step.
	resultsSQL string
	// eventsSQL takes a limit, and gives the oldest events.
	eventsSQL string
	// settleSQL takes a list of events: see settle.
	settleSQL []string

	// addScheduleSQL and scheduleSQL take a key. The second gives the last time
	// due, and the present, in nanoseconds.
	addScheduleSQL, scheduleSQL string

	// pauseSQL takes the hash of a function's name, and the name quoted.
	// resumeSQL takes the hash. pausesSQL gives both for each pause.
	pauseSQL, resumeSQL, pausesSQL string
	// countSQL gives the columns of each count.
	countSQL string
	// listSQL takes a function's two queues, two standings, a job and a limit.
	// It gives the columns of a listedJob for each such job that is older,
	// newest first.
	listSQL string
	// argsSQL takes a job, and gives its arguments and its priority.
	argsSQL string
}

func (d dialect) sharedStatements() sharedStatements {
	const (
		events = `SELECT job FROM EVENTS WHERE id AMONG[NUMBERS_1]AMONG`
		// The children whose ends are to be counted, and the jobs that have
		// ended.
		ends = `WITH counted AS MATERIALIZED (SELECT step, ordinal, state FROM CHILDREN WHERE job AMONG[` + events + ` AND counts]AMONG),
			orphaned AS MATERIALIZED (SELECT step FROM STEPS WHERE parent AMONG[` + events + ` AND ended]AMONG) `
		// A suspended parent that the events concern, and that waits at most
		// for the time in wakes.
		hasNoChildLeft = `PLAIN_STATE = 'pending' AND (SELECT count(*) FROM STEPS WHERE parent = id AND remaining > 0 AND failed IS NULL) = 0
			AND id AMONG[` + events + ` UNION ALL SELECT parent FROM STEPS WHERE step AMONG[SELECT step FROM counted]AMONG]AMONG`
		wakes = `coalesce((SELECT max(wake_ms) FROM STEPS WHERE parent = id), 0)`
	)
	settle := []string{d.lockEvents,
		ends + `UPDATE STEPS SET
				remaining = remaining - (SELECT count(*) FROM counted WHERE counted.step = STEPS.step),
				failed = coalesce(failed, (SELECT min(ordinal) FROM counted WHERE counted.step = STEPS.step AND state <> 'completed'))
			WHERE step AMONG[SELECT step FROM counted]AMONG`,
		// This is how River cancels: a running job is only marked, for its
		// worker to see.
		ends + `UPDATE JOBS SET
				state = CASE WHEN PLAIN_STATE = 'running' THEN state ELSE 'cancelled' END,
				finalized_at = CASE WHEN PLAIN_STATE <> 'running' THEN NOW END,
				metadata = WITH_CANCEL
			WHERE finalized_at IS NULL AND id AMONG[SELECT job FROM CHILDREN WHERE state IS NULL AND step AMONG[
				SELECT step FROM orphaned UNION ALL
				SELECT step FROM counted WHERE ordinal = (SELECT failed FROM STEPS WHERE STEPS.step = counted.step)]AMONG]AMONG`,
		ends + `UPDATE JOBS SET state = 'available', scheduled_at = NOW WHERE ` + hasNoChildLeft + ` AND ` + wakes + ` <= NOW_MS`,
		ends + `UPDATE JOBS SET state = 'scheduled', scheduled_at = TIME_OF[` + wakes + ` + 1]TIME_OF WHERE ` + hasNoChildLeft,
		ends + `DELETE FROM CHILDREN WHERE step AMONG[SELECT step FROM orphaned]AMONG`,
		`DELETE FROM STEPS WHERE parent AMONG[` + events + ` AND ended]AMONG`,
		`DELETE FROM EVENTS WHERE id AMONG[NUMBERS_1]AMONG`,
	}
	for i := range settle {
		settle[i] = d.fill(settle[i])
	}
	return sharedStatements{
		stepsSQL: d.fill(`
			SELECT step, callee, size, input, (remaining = 0 OR failed IS NOT NULL) AND (size > 0 OR wake_ms <= NOW_MS)
			FROM STEPS WHERE parent = $1`),
		resultsSQL: d.fill(`
			SELECT step, ordinal, job, state, BYTES_OF[metadata]BYTES_OF FROM CHILDREN AS child
			WHERE step AMONG[TEXTS_1]AMONG AND ordinal = coalesce((SELECT failed FROM STEPS WHERE STEPS.step = child.step), ordinal)`),
		eventsSQL: d.fill(`SELECT id FROM EVENTS ORDER BY id LIMIT $1`),
		settleSQL: slices.DeleteFunc(settle, func(s string) bool { return s == "" }),

		addScheduleSQL: d.fill(`INSERT INTO SCHEDULES (key, due_ns) VALUES ($1, NOW_MS * 1000000) ON CONFLICT DO NOTHING`),
		scheduleSQL:    d.fill(`SELECT due_ns, NOW_MS * 1000000 FROM SCHEDULES WHERE key = $1`),

		pauseSQL:  d.fill(`INSERT INTO PAUSES VALUES ($1, $2) ON CONFLICT DO NOTHING`),
		resumeSQL: d.fill(`DELETE FROM PAUSES WHERE hash = $1`),
		pausesSQL: d.fill(`SELECT hash, name FROM PAUSES`),
		countSQL: d.fill(`
			SELECT queue, coalesce((SELECT args ->> 'function' FROM JOBS WHERE id = newest), ''), standing, n, NOW_MS - MS_OF[oldest]MS_OF FROM (
				SELECT queue, ` + standingOf + ` AS standing, count(*) AS n, min(scheduled_at) AS oldest, max(id) AS newest
				FROM JOBS WHERE kind = 'executor' GROUP BY 1, 2) AS counts`),
		listSQL: d.fill(`
			SELECT id, PLAIN_STATE, BYTES_OF[WITHOUT_VALUE]BYTES_OF, MS_OF[created_at]MS_OF, coalesce(MS_OF[finalized_at]MS_OF, 0)
			FROM JOBS WHERE id < $5 AND PLAIN_QUEUE IN ($1, $2) AND PLAIN_KIND = 'executor' AND ` + standingOf + ` IN ($3, $4)
			ORDER BY id DESC LIMIT $6`),
		argsSQL: d.fill(`SELECT BYTES_OF[args]BYTES_OF, priority FROM JOBS WHERE id = $1`),
	}
}
