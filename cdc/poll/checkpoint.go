package poll

import (
	"encoding/json"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

const checkpointVersion = 1

// checkpointEntry is the stored position up to which every row has been sent. It is zero before the first row.
type checkpointEntry struct {
	Version int `json:"version"`
	// CursorColumns is the [cursor.formatColumnNames] of the cursor that produced the position.
	CursorColumns string `json:"by,omitempty"`
	Timestamp     string `json:"timestamp,omitempty"` // local time, or UTC if HasTimeZone
	HasTimeZone   bool   `json:"zoned,omitempty"`
	ID            string `json:"incrementing,omitempty"`
}

var (
	timestampSchema = &envelope.Schema{Kind: envelope.Timestamp}
	parseTimestamp  = pgtext.NewParser(timestampSchema)
	appendTimestamp = pgtext.NewFormatter(timestampSchema)
	parseDecimal    = pgtext.NewParser(&envelope.Schema{Kind: envelope.Decimal})
)

// parseCheckpointEntry validates the position, because it is interpolated into SQL.
func parseCheckpointEntry(stored string) (entry checkpointEntry, err error) {
	if stored == "" {
		return entry, nil
	}
	if err := envelope.UnmarshalVersioned([]byte(stored), "polling checkpoint", checkpointVersion, &entry); err != nil {
		return entry, err
	}
	if entry.Timestamp != "" {
		_, err = parseTimestamp([]byte(entry.Timestamp), nil)
	}
	if entry.ID != "" && err == nil {
		_, err = parseDecimal([]byte(entry.ID), nil)
	}
	if err != nil {
		return entry, errs.FormatUnreadable.Errorf("the polling checkpoint is unreadable: invalid timestamp or id").
			WithRemedy("start again under another connector name")
	}
	return entry, nil
}

func (entry checkpointEntry) String() string {
	entry.Version = checkpointVersion
	text, _ := json.Marshal(entry)
	return string(text)
}

func formatTimestamp(t time.Time) string {
	return string(appendTimestamp(nil, envelope.TimeValue(t.Unix(), int32(t.Nanosecond()), 0)))
}
