package postgres

import (
	"math/big"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
)

func TestAppendNumeric_RoundTripsThroughPgx(t *testing.T) {
	types := pgtype.NewMap()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?`).Draw(t, "digits")
		var decoded string
		if err := types.Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, appendNumeric(nil, envelope.StringValue(text)),
			&decoded); err != nil {
			t.Fatal(err)
		}
		actual, _ := new(big.Rat).SetString(decoded)
		if expected, _ := new(big.Rat).SetString(text); actual.Cmp(expected) != 0 {
			t.Fatalf("%s is decoded as %s", text, decoded)
		}
	})
}
