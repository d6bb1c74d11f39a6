// Package parity compares walclock's formats with the programs that define them: PostgreSQL's text, Debezium's
// records, and the Avro of Confluent's Python client.
package parity

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

var seed = flag.Uint64("seed", 1, "the seed of random tables, values and modes")

func TestMain(m *testing.M) { servers.Main(m) }

type random struct{ *rand.Rand }

func newRandom(stream int) random { return random{rand.New(rand.NewPCG(*seed, uint64(stream)))} }

func chooseOne[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r random) isOneIn(n int) bool { return r.IntN(n) == 0 }

var arena envelope.Arena

func encodeRecord(t *testing.T, formats converter.Formats, r *envelope.Record) *kgo.Record {
	t.Helper()
	out := new(kgo.Record)
	servers.Must(t, wire.NewEncoder(formats, "").Encode(t.Context(), r, out, &arena))
	return out
}

func decodeRecord(t *testing.T, decoder *wire.Decoder, in *kgo.Record) *envelope.Record {
	t.Helper()
	r := new(envelope.Record)
	servers.Must(t, decoder.Decode(t.Context(), in, r, &arena))
	return r
}
