package inspect

import (
	"cmp"
	"slices"

	"github.com/executor/executor/internal/monitor"
)

// maxTasks is how many running tasks the page lists, over all pools.
const maxTasks = 500

// A group is a pool's busy goroutines that have the same stack.
type group struct {
	stack
	Running int    `json:"running"`
	LeftOut int    `json:"left_out"`
	Tasks   []task `json:"tasks"` // oldest first
}

type task struct {
	Age      float64           `json:"age_seconds"`
	Waited   float64           `json:"waited_seconds"`
	OnCaller bool              `json:"on_caller"`
	Labels   map[string]string `json:"labels"`
}

// A member is an activity and its position in a group.
type member struct {
	monitor.Activity
	pool  *pool
	stack stack
	group *group
	rank  int
}

// addRunning sorts members into their pools' groups.
func (r *report) addRunning(members []member, dump string, now moment) {
	members = withStacks(members, dump)
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.Began, b.Began) })
	type key struct {
		*pool
		stack
	}
	groups := map[key]*group{}
	for i := range members {
		m := &members[i]
		k := key{m.pool, m.stack}
		if groups[k] == nil {
			groups[k] = &group{stack: m.stack}
		}
		m.group, m.rank = groups[k], groups[k].Running
		m.pool.Running++
		m.group.Running++
	}

	// The first of every group comes before the second of any, so that a crowd
	// cannot hide a lone task.
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.rank, b.rank) })
	r.Running = len(members)
	for i, m := range members {
		if i >= maxTasks {
			r.LeftOut++
			m.pool.LeftOut++
			m.group.LeftOut++
			continue
		}
		if m.rank == 0 {
			m.pool.Groups = append(m.pool.Groups, m.group)
		}
		age, labels := now.instant.Since(m.Began), labelsOf(m.Task.Context, m.pool.Name)
		m.group.Tasks = append(m.group.Tasks, task{age.Seconds(), m.Waited.Seconds(), m.OnCaller, labels})
	}
}

// withStacks gives each member its stack. It leaves out a worker that was only
// on its way from one task to the next.
func withStacks(members []member, dump string) []member {
	slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.Number, b.Number) })
	stacks, nested := byGoroutine(dump), map[string]int{}
	for _, m := range members {
		nested[m.Goroutine]++
	}
	for i := range members {
		m := &members[i]
		depth := nested[m.Goroutine]
		nested[m.Goroutine]--
		if !m.OnCaller {
			depth = 0
		}
		m.stack = ownStack(stacks[m.Goroutine], depth)
		if m.InFunction && m.stack.Function == "" { // it is just entering or leaving that
			m.stack.Function = functionAt(m.Task.Func)
		}
	}
	return slices.DeleteFunc(members, func(m member) bool { return !m.InFunction && m.stack.In == inTask })
}
