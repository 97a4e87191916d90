//go:build unix

package riverexecutor_test

import (
	"bytes"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// A proxy stands between a client and the test's own PostgreSQL server.
type proxy struct {
	// While era is odd, nothing gets through. A connection of an earlier era stays silent.
	era atomic.Int32
	// If swallow is set, the next answer that contains it is lost, with its connection.
	swallow atomic.Pointer[string]
}

// throughProxy returns a rig whose clients reach r's database through a proxy.
func (r *rig) throughProxy() (*rig, *proxy) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	server := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(r.database)
	p, behind := new(proxy), *r
	behind.database = strings.Replace(r.database, server, l.Addr().String(), 1)
	var conns []net.Conn
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			conns = append(conns, client)
			if backend, err := net.Dial("tcp", server); err == nil {
				conns = append(conns, backend)
				era := p.era.Load()
				copying.Go(func() { p.copy(backend, client, era, false) })
				copying.Go(func() { p.copy(client, backend, era, true) })
			}
		}
	})
	r.t.Cleanup(func() {
		l.Close()
		accepting.Wait()
		for _, c := range conns {
			c.Close()
		}
		copying.Wait()
	})
	return &behind, p
}

func (p *proxy) copy(to io.WriteCloser, from io.Reader, era int32, isAnswer bool) {
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if p.era.Load() != era || era%2 == 1 {
			return
		}
		if s := p.swallow.Load(); isAnswer && s != nil && bytes.Contains(buf[:n], []byte(*s)) && p.swallow.CompareAndSwap(s, nil) {
			n, err = 0, io.EOF
		}
		if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
			to.Close()
			return
		}
	}
}

// cutOff returns a rig on r's database, and functions that take that database
// away from the rig's clients and give it back. PostgreSQL goes silent, and
// SQLite is locked.
func (r *rig) cutOff() (behind *rig, away, back func()) {
	if r.isPostgres() {
		behind, p := r.throughProxy()
		next := func() { p.era.Add(1) }
		return behind, next, next
	}
	db := r.sql()
	db.SetMaxOpenConns(1)
	run := func(statement string) func() {
		return func() { require.NoError(r.t, errOf(db.ExecContext(r.ctx, statement))) }
	}
	return r, run("BEGIN IMMEDIATE"), run("ROLLBACK")
}
