package envelope

// SnapshotCause is the reason for a snapshot. Its values are stored in checkpoints, headers and the commit log.
type SnapshotCause uint8

// The causes of a snapshot.
const (
	// SnapshotRequested is the cause of a snapshot that a command or a signal requested. As the zero value, it also
	// appears in records outside a snapshot, and in state that the first release stored.
	SnapshotRequested SnapshotCause = iota
	// SnapshotInitial is the cause for a table that has no checkpoint entry.
	SnapshotInitial
	// SnapshotAutomatic is the cause of a re-snapshot that was not requested.
	SnapshotAutomatic
)
