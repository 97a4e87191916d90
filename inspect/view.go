package inspect

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A view is a report, and how the request wants it.
type view struct {
	report
	Refresh int  // seconds, or 0
	Saved   bool // it is the copy that the link to save the page holds
	asJSON  bool
	query   url.Values
}

func parseView(r *http.Request) (v view, err error) {
	v.query = r.URL.Query()
	switch format := v.query.Get("format"); format {
	case "":
		v.asJSON = strings.Contains(r.Header.Get("Accept"), "application/json")
	case "json", "html":
		v.asJSON = format == "json"
	default:
		return v, fmt.Errorf("inspect: format is %.40q; it must be html or json", format)
	}
	if refresh := v.query.Get("refresh"); refresh != "" {
		v.Refresh, err = strconv.Atoi(refresh)
		if err != nil || v.Refresh < 0 {
			return v, fmt.Errorf("inspect: refresh is %.40q; it must be a whole number of seconds, or 0 for none", refresh)
		}
	}
	return v, nil
}

// Link returns the page's own address, with the parameter key set to values.
func (v view) Link(key string, values ...string) template.URL {
	query := maps.Clone(v.query)
	query[key] = values
	return template.URL("?" + query.Encode())
}

// Copy returns the whole page, with everything unfolded, as an address. Saving
// it needs no request, so it works after the service has died.
func (v view) Copy() (template.URL, error) {
	var page bytes.Buffer
	err := layout.Execute(&page, view{report: v.report, Saved: true})
	return template.URL("data:text/html;charset=utf-8;base64," + base64.StdEncoding.EncodeToString(page.Bytes())), err
}

// A fold is a part of the page that can be opened. A browser forgets that when
// it reloads, so while the page refreshes, a fold opens by a link that adds its
// ID to the address.
type fold struct {
	ID, Class, Title string
	Open             bool
	Toggle           template.URL // empty unless the page refreshes
}

// Fold returns a fold of a pool. Its ID is the same at each load.
func (v view) Fold(p *pool, class, title, content string) fold {
	sum := sha256.Sum256([]byte(p.Name + "\x00" + class + "\x00" + content))
	f := fold{ID: fmt.Sprintf("%s-%x", class, sum[:4]), Class: class, Title: title}
	open := v.query["open"]
	f.Open = v.Saved || slices.Contains(open, f.ID)
	if v.Refresh > 0 {
		open = slices.DeleteFunc(slices.Clone(open), func(id string) bool { return id == f.ID })
		if !f.Open {
			open = append(open, f.ID)
		}
		f.Toggle = v.Link("open", open...) + template.URL("#"+f.ID)
	}
	return f
}

// Relative writes t as "in 5s" or "5s ago".
func (v view) Relative(t time.Time) string {
	if t.After(v.Time) {
		return "in " + brief(t.Sub(v.Time))
	}
	return brief(v.Time.Sub(t)) + " ago"
}

// Anchor returns the ID of the pool's section.
func (p *pool) Anchor() string { return "pool-" + url.QueryEscape(p.Name) }

// Link returns the address of the pool's section.
func (p *pool) Link() template.URL { return template.URL("#" + p.Anchor()) }

// A counter is one of a pool's figures, and what it means.
type counter struct{ Name, Value, Meaning string }

// Counters returns the figures that no bar shows.
func (p *pool) Counters() []counter {
	return []counter{
		{"blocked", number(p.Blocked), "are waiting for room in the queue"},
		{"in limits", number(p.Waiting), "are waiting in a Limiter, a key, or a fan-out call"},
		{"on callers", number(p.OnCaller), "are running on a caller's goroutine"},
		{"submitted", number(p.Submitted), "have been given to the pool"},
		{"succeeded", number(p.Succeeded), "returned no error"},
		{"failed", number(p.Failed), "returned an error or panicked"},
		{"panicked", number(p.Panicked), "of those panicked or called Goexit"},
		{"rejected", number(p.Rejected), "were returned to their submitters with an error"},
		{"limited", number(p.Limited), "were rejected by a Limiter or key, and never submitted"},
		{"dropped", number(p.Dropped), "were discarded, or dropped at shutdown"},
		{"canceled", number(p.Canceled), "were canceled before they started"},
		{"caller ran", number(p.CallerRan), "ran on a caller's goroutine"},
	}
}

// rowsInView is how many of a group's tasks are not folded away.
const rowsInView = 3

// First returns the tasks that are in view.
func (g *group) First() []task { return g.Tasks[:min(len(g.Tasks), rowsInView)] }

// Rest returns the tasks that are folded away.
func (g *group) Rest() []task { return g.Tasks[len(g.First()):] }

//go:embed page.html
var pageHTML string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{
	"base": path.Base, "brief": briefSeconds, "count": count, "number": number[int], "percent": percent,
}).Parse(pageHTML))

func briefSeconds(s float64) string { return brief(time.Duration(s * float64(time.Second))) }

// percent returns how much of a bar n fills. Where there is no limit, the bar
// is as long as largest.
func percent(n int, limit *int, largest int) int {
	if limit != nil {
		largest = *limit
	}
	if n == 0 {
		return 0
	}
	return max(1, int(100*float64(n)/float64(max(largest, n))))
}
