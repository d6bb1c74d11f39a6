package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"time"

	"github.com/walclock/walclock/internal/daemon"
	"github.com/walclock/walclock/internal/secret"
)

const requestTimeout = 90 * time.Second

// errorBody is Connect's error response.
type errorBody struct {
	Status  int    `json:"error_code"`
	Message string `json:"message"`
}

// endpoint returns a status and a body, which may be nil, or else an error.
type endpoint func(*http.Request) (int, any, error)

// httpError is an error with an HTTP status.
type httpError struct {
	status  int
	message string
}

func (e httpError) Error() string { return e.message }

func newHTTPError(status int, format string, args ...any) error {
	return httpError{status, fmt.Sprintf(format, args...)}
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	status, body, err := e(r.WithContext(ctx))
	if err != nil {
		writeError(w, getHTTPStatus(err), err.Error())
		return
	}
	if created, ok := body.(connectorInfo); ok && status == http.StatusCreated {
		w.Header().Set("Location", "/connectors/"+url.PathEscape(created.Name))
	}
	writeJSON(w, status, body)
}

func getHTTPStatus(err error) int {
	httpErr, isHTTPError := errors.AsType[httpError](err)
	switch {
	case isHTTPError:
		return httpErr.status
	case errors.Is(err, daemon.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, daemon.ErrExists):
		return http.StatusConflict
	case errors.Is(err, daemon.ErrRejected):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, errorBody{status, secret.Mask(message)})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// readBody accepts only the media type application/json, which an HTML form cannot send.
func readBody(r *http.Request) ([]byte, error) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, newHTTPError(http.StatusUnsupportedMediaType, "Send the body with Content-Type: application/json")
	}
	body, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, newHTTPError(http.StatusRequestEntityTooLarge, "The body is larger than %d bytes", tooLarge.Limit)
	}
	if err != nil {
		return nil, fmt.Errorf("read the request body: %w", err)
	}
	return body, nil
}
