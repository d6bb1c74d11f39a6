package servers

import (
	"fmt"
	"time"
)

// DefaultTimeout is the timeout of every wait. It allows for a slow machine under load.
const DefaultTimeout = 90 * time.Second

// Poll calls check until it returns nil, and returns its last error after [DefaultTimeout].
func Poll(check func() error) error { return poll(DefaultTimeout, check) }

func poll(timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for interval := 5 * time.Millisecond; ; interval = min(2*interval, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out after %s: %w", timeout, err)
		}
		time.Sleep(interval)
	}
}
