package riverexecutor

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseURL repeats nothing of a URL that it refuses. With a bare @, /, ? or #
// in a password, pgx would take part of that for the host or the database, and
// print it in every error.
func parseURL(address string) (*pgxpool.Config, error) {
	_, rest, _ := strings.Cut(address, "://")
	at := strings.LastIndexByte(rest, '@')
	if strings.ContainsAny(rest[:max(at, 0)], "@/?#") {
		return nil, invalid("the URL is ambiguous; in a user name, password or parameter, write @ / ? # as %%40 %%2F %%3F %%23")
	}
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return nil, invalid("the URL cannot be used; check its parameters, and its form: postgres://user:password@host:5432/database, with %% written as %%25")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 10 * time.Second
	}
	if config.PingTimeout == 0 {
		config.PingTimeout = 2 * time.Second
	}
	return config, nil
}

// hasParameterAfterPassword reports whether a password with a bare & in it may
// have been taken for further parameters.
func hasParameterAfterPassword(address string) bool {
	_, query, _ := strings.Cut(address, "?")
	parameters := strings.Split(query, "&")
	return slices.ContainsFunc(parameters[:len(parameters)-1], func(parameter string) bool {
		name, _, _ := strings.Cut(parameter, "=")
		name, _ = url.PathUnescape(name)
		return strings.HasSuffix(strings.TrimSpace(name), "password")
	})
}

// withoutSettings returns the kind of a failure to connect, without its text.
// Both pgx and the server repeat the settings that they were given.
func withoutSettings(err error) error {
	kind := errors.New("the connection failed")
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		kind = errno
	}
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		kind = fmt.Errorf("the server refused the connection or a setting (SQLSTATE %s)", answer.Code)
		if answer.Code == "28P01" {
			kind = errors.New("password authentication failed")
		}
	}
	return fmt.Errorf("%w; more is not shown, since what follows the password may be part of it: put the password last, with & written as %%26", kind)
}
