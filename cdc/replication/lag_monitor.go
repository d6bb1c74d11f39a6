package replication

import (
	"context"
	"time"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// SlotStatus is the part of a [SlotState] that the status API reports.
type SlotStatus struct {
	Name   string `json:"name"`
	Exists bool   `json:"exists"`
	Active bool   `json:"active"`
	// WALStatus is PostgreSQL's: reserved, extended, unreserved or lost.
	WALStatus     string `json:"wal_status,omitempty"`
	RetainedBytes int64  `json:"retained_bytes"`
	// HeadroomBytes is how much more WAL may be written before the slot is lost, or nil if there is no limit.
	HeadroomBytes *int64 `json:"headroom_bytes"`
	// Failover is true if standbys may synchronize the slot, and IsFailoverSafe if it also never gets ahead of them.
	Failover       bool `json:"failover"`
	IsFailoverSafe bool `json:"protected"`

	// WALEndLSN is the end of the WAL that can be decoded.
	WALEndLSN    envelope.LSN `json:"-"`
	ConfirmedLSN envelope.LSN `json:"-"`
	ServerTime   time.Time    `json:"-"`
}

// LagMonitor reads the slot's state over its own connection, so it works whatever the source is doing.
// It changes nothing, and is not safe for concurrent use.
type LagMonitor struct {
	dialer sourcedb.Dialer
	conn   *sourcedb.Conn
}

// NewLagMonitor returns a monitor that is not connected yet.
func NewLagMonitor(config settings.Config) *LagMonitor {
	dialer := settings.NewDialer(&config)
	dialer.InitialStatements = nil // they may write
	return &LagMonitor{dialer: dialer}
}

// ReadSlotStatus connects if necessary, and disconnects after an error.
func (m *LagMonitor) ReadSlotStatus(ctx context.Context) (status SlotStatus, err error) {
	if m.conn == nil {
		m.conn, err = m.dialer.Connect(ctx)
		if err != nil {
			return status, sourcedb.ClassifyError(err)
		}
	}
	slot, err := Slot{Conn: m.conn, Name: m.dialer.SlotName}.ReadState(ctx)
	if err != nil {
		m.Close()
	}
	return SlotStatus{
		Name:           m.dialer.SlotName,
		Exists:         slot.Exists,
		Active:         !slot.IsIdle(),
		WALStatus:      slot.WALStatus,
		RetainedBytes:  slot.RetainedBytes,
		HeadroomBytes:  slot.HeadroomBytes,
		Failover:       slot.IsFailover,
		IsFailoverSafe: slot.IsFailover && slot.HasSynchronizedStandbys,
		WALEndLSN:      slot.WALEndLSN,
		ConfirmedLSN:   slot.ConfirmedLSN,
		ServerTime:     slot.ServerTime,
	}, err
}

// Close disconnects until the next ReadSlotStatus.
func (m *LagMonitor) Close() {
	m.conn.Close()
	m.conn = nil
}
