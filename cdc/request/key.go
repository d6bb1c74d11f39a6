package request

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

const (
	keyEntryName = "wal.requests"
	keyVersion   = 1
	// maxSigningDistanceBytes is the maximum amount of WAL between signedPayload.LSN and its message. A 32-bit
	// transaction ID takes far more to recur.
	maxSigningDistanceBytes = 16 << 30
)

// Key authenticates requests. It is stored in the checkpoint, so signing requires the config's access to the
// destination, and depends on no password.
type Key struct {
	Version int    `json:"version"`
	Secret  string `json:"secret"`
	// UnsignedUntilLSN is the last LSN at which a requester may have found no key. It is 0 until Secret is durable.
	UnsignedUntilLSN envelope.LSN `json:"unsignedUntilLSN,omitempty"`
}

// signedRequest is a request as it is written to the WAL.
type signedRequest struct {
	Version int `json:"version"`
	// Slot lets the readers of other slots skip the request.
	Slot    string          `json:"slot"`
	Payload json.RawMessage `json:"payload"`
	// MAC is the HMAC-SHA256 of Payload.
	MAC []byte `json:"mac"`
}

// signedPayload binds a request to the transaction that emits it, so that it cannot be replayed in another.
type signedPayload struct {
	Request Request      `json:"request"`
	XID     sourcedb.XID `json:"xid"`
	LSN     envelope.LSN `json:"lsn"`
}

// ParseKey returns the stored key, or the zero Key if checkpoint has none.
func ParseKey(checkpoint envelope.Checkpoint) (key Key, err error) {
	if stored, ok := checkpoint[keyEntryName]; ok {
		err = envelope.UnmarshalVersioned([]byte(stored), "checkpoint "+keyEntryName, keyVersion, &key)
	}
	return key, err
}

func (k Key) computeMAC(payload []byte) []byte {
	mac := hmac.New(sha256.New, []byte(k.Secret))
	mac.Write(payload)
	return mac.Sum(nil)
}

func (k Key) sign(payload signedPayload) []byte {
	signed := signedRequest{Version: signedVersion, Slot: payload.Request.Slot}
	signed.Payload, _ = json.Marshal(payload) // both hold only numbers and strings
	signed.MAC = k.computeMAC(signed.Payload)
	content, _ := json.Marshal(signed)
	return content
}

// ErrOtherSlot is returned for a request to the reader of another slot.
var ErrOtherSlot = errors.New("the request is for another slot")

// Verify returns the request in message, which transaction xid has emitted, if it is authentic and for slot.
// Its errors contain nothing of the message's content.
func (k Key) Verify(message *pglogrepl.LogicalDecodingMessage, xid sourcedb.XID, slot string) (Request, error) {
	var signed signedRequest
	var payload signedPayload
	messageLSN := envelope.LSN(message.LSN)
	err := json.Unmarshal(message.Content, &signed)
	switch {
	case err != nil:
		return Request{}, errors.New("it is malformed")
	case signed.Slot != slot:
		return Request{}, ErrOtherSlot
	case signed.Version < tablesVersion || signed.Version > signedVersion:
		return Request{}, errors.New("its version is unknown")
	case signed.Version == signedVersion:
		if k.Secret == "" || !hmac.Equal(signed.MAC, k.computeMAC(signed.Payload)) {
			return Request{}, errors.New("its signature is invalid")
		}
		err = json.Unmarshal(signed.Payload, &payload)
		if !message.Transactional || payload.XID != xid || messageLSN-payload.LSN > maxSigningDistanceBytes {
			return Request{}, errors.New("it was signed for another transaction")
		}
	case k.UnsignedUntilLSN != 0 && messageLSN > k.UnsignedUntilLSN:
		return Request{}, errors.New("it is not signed")
	default:
		err = json.Unmarshal(message.Content, &payload.Request)
	}
	if err != nil {
		return Request{}, errors.New("it is malformed")
	}
	return payload.Request, nil
}

// KeyStore holds the source's key, and tracks whether its checkpoint entry has changed.
type KeyStore struct {
	Key     Key
	isDirty bool
}

// EnsureSecret generates a secret, unless there is one.
func (s *KeyStore) EnsureSecret() {
	if s.Key.Secret == "" {
		s.Key.Secret = rand.Text()
		s.isDirty = true
	}
}

// RequireSignatures records the current LSN as the last at which a request may be unsigned, unless one is recorded.
// The secret must be durable, so that the sender of a later unsigned request finds it and sends a signed one.
func (s *KeyStore) RequireSignatures(ctx context.Context, conn *sourcedb.Conn) error {
	if s.Key.UnsignedUntilLSN != 0 {
		return nil
	}
	s.isDirty = true
	if err := conn.ScanRow(ctx, "SELECT "+sourcedb.InsertLSNExpression, nil, &s.Key.UnsignedUntilLSN); err != nil {
		return fmt.Errorf("read the WAL insert position: %w", err)
	}
	return nil
}

// IsDirty reports whether DrainInto would write the entry.
func (s *KeyStore) IsDirty() bool { return s.isDirty }

// DrainInto writes the key's checkpoint entry to entries, if it has changed.
func (s *KeyStore) DrainInto(entries envelope.Checkpoint) {
	if s.isDirty {
		s.Key.Version = keyVersion
		data, _ := json.Marshal(s.Key) // it holds only numbers and strings
		entries[keyEntryName] = string(data)
		s.isDirty = false
	}
}
