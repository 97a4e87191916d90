package riverexecutor

import (
	"context"
	"log/slog"
)

// warnings is a handler that drops all that is less than a warning.
type warnings struct{ slog.Handler }

func (h warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

// A complaint logs the first of a run of failures, since each is tried again
// several times a second.
type complaint struct {
	log     *slog.Logger
	message string
	made    bool
}

// note takes the result of one try, which was made with ctx.
func (c *complaint) note(ctx context.Context, err error) {
	if err != nil && !c.made && ctx.Err() == nil {
		c.log.Warn("riverexecutor: "+c.message, "error", err)
	}
	c.made = err != nil
}
