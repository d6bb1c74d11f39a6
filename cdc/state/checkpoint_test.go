package state

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

func FuzzCheckpoint(f *testing.F) {
	f.Add(`{"version":1,"system":"7","timeline":1,"slot":"s","cursor":{"lsn":9,"commit":8,"seq":2},` +
		`"behind":{"lsn":3},"newestTable":5}`)
	f.Fuzz(func(t *testing.T, text string) {
		stored := envelope.Checkpoint{walEntryName: text}
		checkpoint, err := ParseWALCheckpoint(stored)
		if err != nil {
			if !errs.IsFatal(err) {
				t.Fatal(err)
			}
			return
		}
		SetWALCheckpoint(stored, checkpoint)
		if again, err := ParseWALCheckpoint(stored); err != nil || again != checkpoint {
			t.Fatalf("%+v became %+v, %v", checkpoint, again, err)
		}
	})
}
