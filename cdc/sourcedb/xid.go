package sourcedb

// XID is a 32-bit transaction ID, as in a row's xmin and in the replication stream. It wraps around.
type XID uint32

// FullXID is a transaction ID with its epoch (xid8), which does not wrap around.
type FullXID uint64

// ToXID drops the epoch.
func (x FullXID) ToXID() XID { return XID(x) }
