// Package notify wakes a goroutine without blocking the sender.
package notify

// Signal holds at most one token, so notifications coalesce until the receiver takes it.
type Signal chan struct{}

// NewSignal returns a signal without a token.
func NewSignal() Signal { return make(Signal, 1) }

// Notify adds the token, unless it is there already.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
