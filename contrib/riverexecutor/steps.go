package riverexecutor

import (
	"context"
	"slices"
	"sync"

	"github.com/riverqueue/river/rivertype"
)

// steps is what one run of a function knows of its task's steps.
type steps struct {
	stored map[string]*storedStep // by key, as they were before the run

	mu        sync.Mutex
	running   context.Context // the function's; nil before it starts and once the run has ended
	used      map[string]bool
	suspended bool // a step has returned ErrSuspended, or is about to
	returned  bool // it has
	unsure    bool // a step may not have been stored
	starts    sync.WaitGroup
}

// A storedStep is a row of the table of steps.
type storedStep struct {
	key, callee string
	size        int
	input       string // the digest that later runs must match; empty if the first input counts
	ended       bool
	children    []row // once it has ended: all in order, or the one that failed
}

func (s *storedStep) columns() []any {
	return []any{&s.key, &s.callee, &s.size, &s.input, &s.ended}
}

// A child is the copy of a child's end.
type child struct {
	step    string
	ordinal int
	row
}

func (c *child) columns() []any { return []any{&c.step, &c.ordinal, &c.job, &c.state, &c.metadata} }

// loadSteps reads the task's steps, and reports whether it could. That is done
// before the function starts, so it takes none of the function's time, and no
// step fails with the database.
func (a *attempt) loadSteps() bool {
	if !a.HasSteps {
		return true
	}
	ctx, cancel := context.WithTimeout(a.serving, maxPatience)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	var err error
	a.steps.stored, err = a.db.stepsOf(ctx, a.Job)
	return err == nil
}

func (db *database) stepsOf(ctx context.Context, parent int64) (map[string]*storedStep, error) {
	all, err := query(ctx, db, db.reads, (*storedStep).columns, db.stepsSQL, parent)
	if err != nil {
		return nil, err
	}
	byKey, ended := map[string]*storedStep{}, []string{}
	for _, s := range all {
		byKey[s.key] = &s
		if s.ended {
			ended = append(ended, s.key)
		}
	}
	children, err := query(ctx, db, db.reads, (*child).columns, db.resultsSQL, asJSON(ended))
	slices.SortFunc(children, func(a, b child) int { return a.ordinal - b.ordinal })
	for _, c := range children {
		byKey[c.step].children = append(byKey[c.step].children, c.row)
	}
	for _, s := range byKey {
		if len(s.children) == 0 && s.size > 0 { // the parent has ended meanwhile, and its steps are gone
			s.ended = false
		}
	}
	return byKey, err
}

// open is called as the function starts.
func (s *steps) open(running context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = running
}

// close allows no more steps, and reports whether the run is suspended. It may
// be repeated.
func (s *steps) close() (suspended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = nil
	return s.suspended
}

// any reports whether the task has steps.
func (s *steps) any() bool { return s.close() || len(s.stored) > 0 }

// use notes a call of a step. It returns the step, or nil if that is new, and
// whether an earlier call has returned ErrSuspended.
func (s *steps) use(key, name string) (_ *storedStep, afterSuspension bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.running == nil:
		return nil, false, errNoParent
	case s.used[key]:
		return nil, false, invalid("the step %.60q is used twice in one run; give each step a name of its own", name)
	case s.used == nil:
		s.used = map[string]bool{}
	}
	s.used[key] = true
	return s.stored[key], s.returned, nil
}

// suspend suspends the run, and returns ErrSuspended once start has returned or
// the function's context has ended. After one start has failed, it tries no
// other.
func (s *steps) suspend(start func() error) error {
	s.mu.Lock()
	running := s.running
	if running == nil {
		s.mu.Unlock()
		return errNoParent
	}
	s.suspended = true
	started, done := context.WithCancel(running)
	if s.unsure {
		done()
	} else {
		s.starts.Go(func() {
			defer done()
			err := start()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.unsure = s.unsure || err != nil
		})
	}
	s.mu.Unlock()

	<-started.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.returned = true
	return ErrSuspended
}

// suspend returns the change for a run that is suspended, once its steps have
// been stored.
func (a *attempt) suspend() change {
	select {
	case <-whenDone(&a.steps.starts).Done():
	case <-a.ctx.Done():
		return a.goBack()
	}
	c := a.change(rivertype.JobStatePending, 0)
	c.Patch.WaitsFor, c.Queue = forSteps, a.latestQueue()
	if a.steps.unsure { // no step might wake it
		c.State, c.Delay = rivertype.JobStateScheduled, 1
	}
	return c
}
