package bincodec

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// Headers refer to the known strings and types by index, so neither list may change in format version 1.
func TestKnownStringsAndTypes_Unchanged(t *testing.T) {
	const expected = "057c818207d800eea65b0ac0160bc8098eb858e49979ab24b366763ec15948ef"
	actual := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", knownStrings, knownTypes)))
	if actual != expected {
		t.Errorf("expected SHA-256 %s, actual %s", expected, actual)
	}
}
