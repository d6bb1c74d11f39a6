package questdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/errs"
)

// client sends HTTP requests to one QuestDB address.
type client struct {
	// recordDDL receives DDL instead of the server in a dry run. Otherwise it is nil.
	recordDDL func(statement string)

	http          *http.Client
	addr, baseURL string
	authorize     func(*http.Request)
	pingTimeout   time.Duration
}

func newClient(db *Database, addr string) *client {
	c := &client{
		http: &http.Client{
			Transport: &http.Transport{
				TLSClientConfig: db.TLS, DisableCompression: true, IdleConnTimeout: time.Minute,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		addr: addr, baseURL: "http://" + addr, pingTimeout: cmp.Or(db.Timeout, defaultTimeout),
		authorize: func(r *http.Request) {
			password := db.Password
			token := db.Token
			if db.GetCredentials != nil {
				password, token = db.GetCredentials()
			}
			if token != "" {
				r.Header.Set("Authorization", "Bearer "+token)
			} else if db.Username != "" {
				r.SetBasicAuth(db.Username, password)
			}
		},
	}
	if db.TLS != nil {
		c.baseURL = "https://" + addr
	}
	return c
}

// serverError is the server's rejection of a statement or a line. Its message may quote the values that were sent.
type serverError struct{ message string }

func (r *serverError) Error() string { return "QuestDB returned an error: " + r.message }

// subDelimiterUnescaper restores the characters that RFC 3986 allows in a query and [url.QueryEscape] escapes.
var subDelimiterUnescaper = strings.NewReplacer("%2C", ",", "%28", "(", "%29", ")", "%2A", "*", "%3A", ":")

// buildQueryPath returns the shortest portable request path for sql, since the server limits its length.
func buildQueryPath(sql string) string {
	return "/exec?nm=true&query=" + subDelimiterUnescaper.Replace(url.QueryEscape(sql))
}

// query runs one statement. A reply may hold an error after some rows.
func (c *client) query(ctx context.Context, sql string) ([][]cell, error) {
	status, body, err := c.sendWithWatchdog(ctx, http.MethodGet, buildQueryPath(sql), nil)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Dataset [][]cell
		Error   string
	}
	err = json.Unmarshal(body, &reply)
	switch {
	case reply.Error != "":
		return nil, &serverError{reply.Error}
	case err != nil || status != http.StatusOK:
		return nil, fmt.Errorf("the response from %s, with status %d, is not a QuestDB query result", c.addr, status)
	}
	return reply.Dataset, nil
}

// transientErrorPattern matches the errors of a statement that may succeed on a retry.
var transientErrorPattern = regexp.MustCompile(`(?i)\b(busy|could not|cannot lock|suspended|does not exist|already ` +
	`exists|name is ` +
	`reserved|is dropped|timeout|no space|memory)\b`)

// execDDL runs DDL, which holds no values.
func (c *client) execDDL(ctx context.Context, sql string) error {
	if c.recordDDL != nil {
		c.recordDDL(sql)
		return nil
	}
	_, err := c.query(ctx, sql)
	if r, ok := errors.AsType[*serverError](err); ok && !transientErrorPattern.MatchString(r.message) {
		return errs.QuestDBDDLRejected.Errorf("QuestDB rejected %s: %s", sql, r.message).
			WithRemedy("change the table, or the names of the fields, so that the statement can run")
	}
	return err
}

// postLines writes lines, whose designated timestamps are in microseconds. After a serverError none is written.
func (c *client) postLines(ctx context.Context, lines []byte) error {
	status, body, err := c.sendWithWatchdog(ctx, http.MethodPost, "/write?precision=u", lines)
	if err != nil || status == http.StatusNoContent {
		return err
	}
	var reply struct{ Message, ErrorID string }
	if json.Unmarshal(body, &reply) == nil &&
		(status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge) {
		return &serverError{reply.Message}
	}
	return fmt.Errorf("QuestDB at %s responded to a write with status %d, expected 204: see its log %s", c.addr, status,
		reply.ErrorID)
}

// sendWithWatchdog sends a request, cancels it if the server stops responding to pings, and classifies its error.
func (c *client) sendWithWatchdog(
	ctx context.Context, method, path string, body []byte,
) (status int, reply []byte, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.pingTimeout, func() { cancel(c.pingUntilUnresponsive(ctx)) })
	defer watchdog.Stop()

	status, reply, err = c.send(ctx, method, path, body)
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // the URL holds the statement, and with it keys
	}
	isTooLongStatus := status == http.StatusRequestURITooLong || status == http.StatusRequestHeaderFieldsTooLarge
	switch {
	case len(path) > maxURLBytes && (isTooLongStatus || err != nil && c.respondsToPing(ctx)):
		err = errs.QuestDBStatementTooLong.Errorf("QuestDB at %s rejected a statement of %d bytes as too long", c.addr,
			len(path)).
			WithRemedy("raise its http.request.header.buffer.size to %d or more, or exclude columns",
				2*len(path)+4096)
	case certs.VerificationCause(err) != nil, errors.Is(err, http.ErrSchemeMismatch):
		err = errs.QuestDBTLSFailed.Errorf("TLS connection to QuestDB at %s failed: %w", c.addr, err).
			WithRemedy("check that it serves HTTPS, and name its certificate authority in tls_roots")
	case err != nil:
		err = fmt.Errorf("cannot reach QuestDB's HTTP port at %s: %w", c.addr, cmp.Or(context.Cause(ctx), err))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		err = errs.QuestDBAccessDenied.Errorf("QuestDB at %s denied access with status %d", c.addr, status).
			MarkAuthFailure().
			WithRemedy("check the username and password or the token, and that the user may create and write tables")
	}
	return status, reply, err
}

// maxURLBytes is the longest URL that QuestDB accepts by default. Its buffer of 64 kB holds a URL twice, and it closes
// the connection on a longer one.
const maxURLBytes = 30 << 10

func (c *client) respondsToPing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.pingTimeout)
	defer cancel()
	_, _, err := c.send(ctx, http.MethodGet, "/ping", nil)
	return err == nil
}

func (c *client) pingUntilUnresponsive(ctx context.Context) error {
	for {
		pingCtx, cancel := context.WithTimeout(ctx, c.pingTimeout)
		_, _, err := c.send(pingCtx, http.MethodGet, "/ping", nil)
		if err == nil {
			<-pingCtx.Done()
		}
		cancel()
		if err != nil || ctx.Err() != nil {
			return fmt.Errorf("no response for %s", c.pingTimeout)
		}
	}
}

// requestTimeout ends a request whose own connection is unresponsive although pings succeed.
const requestTimeout = 5 * time.Minute

func (c *client) send(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	c.authorize(request)
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

func (c *client) closeConnections() { c.http.CloseIdleConnections() }

// streamQuery yields a query's rows as they arrive. A reply may hold an error after some rows.
func (c *client) streamQuery(ctx context.Context, sql string, yield func([][]byte) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.baseURL+buildQueryPath(sql),
		nil)
	if err != nil {
		return err
	}
	c.authorize(request)
	request.Header.Set("Statement-Timeout", "86400000") // milliseconds; the server's own is a minute
	response, err := c.http.Do(request)
	if u, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach QuestDB's HTTP port at %s: %w", c.addr, u.Err) // the URL holds keys
	}
	defer response.Body.Close()
	return readReply(response.Body, yield)
}
