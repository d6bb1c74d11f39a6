package errs

import (
	"errors"
	"fmt"
	"testing"
)

func TestDescribe_SeparatesCodeCauseAndRemedy(t *testing.T) {
	fatal := FormatTooNew.Errorf(`table "a. Remedy: b" has version 9`).WithRemedy("upgrade")
	for err, expected := range map[error]Description{
		fmt.Errorf("start: %w", fatal): {
			FormatTooNew, `start: table "a. Remedy: b" has version 9`, "upgrade",
		},
		errors.New("refused. Remedy: start it"):   {"", "refused", "start it"},
		errors.New("dial:\n\trefused\n\trefused"): {"", "dial: refused", ""},
	} {
		if actual := Describe(err); actual != expected {
			t.Errorf("Describe(%q) is %+v, expected %+v", err, actual, expected)
		}
	}
}
