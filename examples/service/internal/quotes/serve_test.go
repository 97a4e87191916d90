package quotes

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// pipes is a listener with no network, which a synctest bubble could not wait on.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipes"} }

func (l *pipes) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// request sends one, and returns where its status will arrive: 0 if it was cut off.
func (l *pipes) request() <-chan int {
	client, server := net.Pipe()
	l.conns <- server
	status := make(chan int, 1)
	go func() {
		defer close(status)
		defer client.Close()
		_, _ = io.WriteString(client, "GET /tenants/acme/quote HTTP/1.1\r\nHost: test\r\n\r\n")
		if response, err := http.ReadResponse(bufio.NewReader(client), nil); err == nil {
			_ = response.Body.Close()
			status <- response.StatusCode
		}
	}()
	synctest.Wait()
	return status
}

// start serves r, and returns a function that does what SIGTERM does.
func (r *rig) start(drain time.Duration) (l *pipes, stop func() error) {
	l = &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- r.serve(ctx, l, drain) }()
	return l, func() error {
		cancel()
		return <-result
	}
}

func TestUsageIsFlushedOnScheduleAndAfterTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		l, stop := r.start(time.Second)
		assert.Equal(t, http.StatusOK, <-l.request())
		assert.NotContains(t, r.text(), "served")
		time.Sleep(flushEvery)
		assert.Contains(t, r.text(), "served=1 slowest=10ms")

		accepted := []<-chan int{l.request(), l.request(), l.request()}
		require.NoError(t, stop())
		for _, status := range accepted {
			assert.Equal(t, http.StatusOK, <-status)
		}
		assert.Contains(t, r.text(), "served=3 slowest=10ms")
		assert.Equal(t, executor.StateTerminated, r.Lookups.Stats().State)
	})
}

func TestTheDrainEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t), time.Now()
		r.lookup = func(ctx context.Context, _ string) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		l, stop := r.start(deadline / 2)
		stuck := l.request()
		require.ErrorContains(t, stop(), "still running after 250ms")
		assert.Equal(t, deadline/2, time.Since(began))
		assert.Zero(t, <-stuck)
	})
}

func TestAConnectionThatHasSentNothingDoesNotHoldUpTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := newRig(t).start(2 * time.Second)
		silent, server := net.Pipe()
		defer silent.Close()
		l.conns <- server
		accepted := l.request()
		require.NoError(t, stop())
		assert.Equal(t, http.StatusOK, <-accepted)
	})
}

func TestThePageShowsBothPoolsOnAnAddressOfItsOwn(t *testing.T) {
	server, url, err := newRig(t).servePage("127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)>lookups<.*>timers<`, string(page))
}

func TestBadFlagsAreNamed(t *testing.T) {
	r := newRig(t)
	assert.ErrorContains(t, r.run("127.0.0.1:0", "127.0.0.1:0", 0), "-drain is 0s")
	assert.ErrorContains(t, r.run("127.0.0.1:0", ":0", time.Second), `-inspect: ":0" is not on loopback`)
	assert.ErrorContains(t, r.run("nowhere", "127.0.0.1:0", time.Second), "nowhere")
}
