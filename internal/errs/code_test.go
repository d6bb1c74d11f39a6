package errs

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestFatalError_MessageHasCodeLocationAndRemedy(t *testing.T) {
	fatal := FormatTooNew.Errorf("version is %d", 9).WithColumn("total").WithRemedy("upgrade to %s", "v2")
	fatal.Table = "public.orders"
	fatal.Position = "0/64#2"
	fatal.Topic = "orders"
	fatal.Offset = 17
	const expected = "[FORMAT_TOO_NEW] table public.orders, column total, position 0/64#2, " +
		"topic orders partition 0 offset 17: version is 9. Remedy: upgrade to v2"
	if actual := fatal.Error(); actual != expected {
		t.Errorf("message is %q, expected %q", actual, expected)
	}
}

func TestFatalError_KeepsWrappedError(t *testing.T) {
	err := fmt.Errorf("start: %w", FormatUnreadable.Errorf("read checkpoint: %w", io.EOF))
	if !errors.Is(err, io.EOF) || !IsFatal(err) || CodeOf(err) != FormatUnreadable {
		t.Errorf("%v: expected a fatal error with code %s that wraps io.EOF", err, FormatUnreadable)
	}
}

func TestSplit_FatalErrorThatWrapsSeveralIsOneError(t *testing.T) {
	err := FormatUnreadable.Errorf("%w, then %w", io.EOF, io.ErrClosedPipe)
	if parts := Split(err); len(parts) != 1 {
		t.Errorf("Split returned %d errors, expected 1", len(parts))
	}
}

func TestHasCode_JoinedErrors(t *testing.T) {
	err := fmt.Errorf("start: %w", Join(io.EOF, FormatUnreadable.Errorf("first"), FormatTooNew.Errorf("second")))
	if !HasCode(err, FormatUnreadable) || !HasCode(err, FormatTooNew) {
		t.Errorf("%v: expected both codes", err)
	}
	if HasCode(FormatUnreadable.Errorf("first"), FormatTooNew) || HasCode(nil, FormatTooNew) || CodeOf(io.EOF) != "" {
		t.Error("found a code in an error that does not have it")
	}
}

func TestDefine_DuplicatePanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("define accepted a duplicate code")
		}
	}()
	define(string(FormatTooNew), "cause", "remedy")
}
