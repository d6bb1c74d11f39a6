package envelope

import "fmt"

// LSN is a log sequence number: a byte offset in PostgreSQL's WAL. It is a number in JSON.
// The verbs %v, %s, %x and %X format its String, so convert it to uint64 for a stored or hashed text.
type LSN uint64

// String returns the LSN as PostgreSQL prints it, such as 16/B374D848.
func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }
