package executor

import (
	"context"

	"github.com/executor/executor/internal/fair"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/shrink"
)

type tenantKey struct{}

type tenancy struct {
	name   string
	weight int
}

// ContextWithTenant returns a copy of ctx with a tenant, for a pool that has a
// [NewFairQueue]. A tenant with twice the weight gets twice the time. Subtasks
// inherit the tenant.
//
// The default is the tenant "", with weight 1. If a tenant's tasks have
// different weights, the most recently queued task's weight applies.
//
// ContextWithTenant panics with [ErrInvalid] unless 1 ≤ weight ≤ 1,000,000.
func ContextWithTenant(ctx context.Context, tenant string, weight int) context.Context {
	if ctx == nil {
		panic(errNilContext)
	}
	if weight < 1 || weight > fair.MaxWeight {
		panic(invalid("the weight of tenant %q is %d; it must be from 1 to %d", tenant, weight, fair.MaxWeight))
	}
	return context.WithValue(ctx, tenantKey{}, tenancy{tenant, weight})
}

func tenancyOf(j *job) tenancy { return tenancyIn(j.parent) }

func tenancyIn(ctx context.Context) tenancy {
	if t, ok := ctx.Value(tenantKey{}).(tenancy); ok {
		return t
	}
	return tenancy{weight: 1}
}

// tenants is the order of a fair queue. It also sorts the pool's line by
// tenant, so that a tenant that has no room holds up no other.
type tenants struct {
	queue fair.Queue[job, *job]
	load  *load // the pool's

	lines   shrink.Map[string, *tenantLine]
	turns   list.List[tenantLine, *tenantLine] // the same lines, next first
	entries shrink.Map[*job, *lineEntry]
}

// A tenantLine is one tenant's tasks in the pool's line. It is never empty.
type tenantLine struct {
	links   list.Links[tenantLine]
	name    string
	entries list.List[lineEntry, *lineEntry]
}

type lineEntry struct {
	links list.Links[lineEntry]
	line  *tenantLine
	job   *job
}

func (l *tenantLine) Links() *list.Links[tenantLine] { return &l.links }
func (e *lineEntry) Links() *list.Links[lineEntry]   { return &e.links }

func (o *tenants) push(j *job) {
	t := tenancyOf(j)
	o.queue.Push(t.name, t.weight, j, o.load.time())
}

func (o *tenants) pop() *job                 { return o.queue.Pop() }
func (o *tenants) remove(j *job)             { o.queue.Remove(tenancyOf(j).name, j) }
func (o *tenants) all(yield func(*job) bool) { o.queue.All(yield) }

// queuedLike returns how many tasks j's tenant has in the queue.
func (o *tenants) queuedLike(j *job) int { return o.queue.Len(tenancyOf(j).name) }

func (o *tenants) joinLine(j *job) {
	name := tenancyOf(j).name
	line := o.lines.Get(name)
	if line == nil {
		line = &tenantLine{name: name}
		o.lines.Set(name, line)
		o.turns.PushBack(line)
	}
	e := &lineEntry{line: line, job: j}
	line.entries.PushBack(e)
	o.entries.Set(j, e)
}

func (o *tenants) leaveLine(j *job) {
	e := o.entries.Get(j)
	o.entries.Delete(j)
	e.line.entries.Remove(e)
	if e.line.entries.Len() == 0 {
		o.lines.Delete(e.line.name)
		o.turns.Remove(e.line)
	}
}

// waitsBehindLineLocked reports whether j, which is not in the line, must not
// pass those that are.
func (p *Pool) waitsBehindLineLocked(j *job) bool {
	if p.tenants == nil || p.line.Len() == 0 {
		return p.line.Len() > 0
	}
	return p.roomLocked() <= 0 || p.tenants.lines.Get(tenancyOf(j).name) != nil
}

// maxTenantTries is how many tenants in the line are tried at once. One that
// has no room has tasks in the queue, so the others' turns come as those start.
const maxTenantTries = 8

// admitTenantLocked is admitFromLineLocked for a fair queue, whose tenants take
// turns.
func (p *Pool) admitTenantLocked() bool {
	turns := &p.tenants.turns
	for range maxTenantTries {
		line := turns.Front()
		if line == nil { // a purge has emptied it
			return false
		}
		j := line.entries.Front().job
		p.line.Remove(j)
		admitted := p.fitLocked(j, standingInLine(j))
		if !admitted {
			p.line.PushFront(j)
		}
		if !admitted && (turns.Len() == 1 || p.roomLocked() <= 0) {
			return false
		}
		turns.Remove(line)
		turns.PushBack(line)
		if admitted {
			p.leftLineLocked(j, nil)
			return true
		}
	}
	return false
}
