package riverexecutor

import (
	"log/slog"
	"regexp"
	"time"
)

// An Option configures [Open].
type Option func(*config) error

type config struct {
	schema    string
	retention time.Duration
	lease     time.Duration
	drain     time.Duration
	log       *slog.Logger
}

func newConfig(opts []Option) (config, error) {
	c := config{schema: "executor", retention: 7 * 24 * time.Hour, lease: 10 * time.Second, drain: 20 * time.Second}
	for i, opt := range opts {
		if opt == nil {
			return c, invalid("option %d is nil", i)
		}
		if err := opt(&c); err != nil {
			return c, err
		}
	}
	if c.log == nil {
		c.log = slog.New(warnings{slog.Default().Handler()})
	}
	return c, nil
}

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,45}$`)

// WithSchema sets the PostgreSQL schema, which is "executor" by default. SQLite
// has no schemas, and ignores it.
//
// Do not share the schema with a program that uses River itself: River's leader
// discards and deletes jobs of every kind, these tasks included.
func WithSchema(name string) Option {
	return func(c *config) error {
		c.schema = name
		if !schemaName.MatchString(name) {
			return invalid("the schema is %.60q; it must be up to 46 lower-case letters, digits and underscores, with no digit first", name)
		}
		return nil
	}
}

// WithRetention sets how long a finished task is kept, with its result and its
// key. The default is a week. Every worker deletes the old tasks of all
// functions, so the shortest setting among the workers applies.
func WithRetention(d time.Duration) Option {
	return func(c *config) error {
		c.retention = d
		if d <= 0 {
			return invalid("the retention is %v; it must be above zero", d)
		}
		return nil
	}
}

// WithLease sets how long a worker may stop responding, as when its process is
// killed or suspended, before its tasks run elsewhere. It applies to this
// client's calls of [Client.Serve]. The default is ten seconds, and the minimum
// one second. An outage of the database does not count.
func WithLease(d time.Duration) Option {
	return func(c *config) error {
		c.lease = d
		if d < time.Second {
			return invalid("the lease is %v; it must be at least 1s", d)
		}
		return nil
	}
}

// WithDrain sets how long running functions may go on after the context of
// [Client.Serve] ends, or [Client.Close] is called. Their contexts are then
// canceled, and their tasks run elsewhere. It is 20 seconds by default; zero
// gives them no time, and [math.MaxInt64] gives them until their time-outs.
func WithDrain(d time.Duration) Option {
	return func(c *config) error {
		c.drain = d
		if d < 0 {
			return invalid("the drain is %v; it must not be negative", d)
		}
		return nil
	}
}

// WithLogger sets where the client logs problems that it is working around,
// such as an outage of the database. The default, and nil, is [slog.Default],
// for warnings and errors only.
func WithLogger(log *slog.Logger) Option {
	return func(c *config) error { c.log = log; return nil }
}
