package event

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

func newTestCompiler(types catalog.Types) Compiler {
	identity := func(name string) string { return name }
	config := &settings.Config{
		Connection: &pgx.ConnConfig{},
		Events: settings.EventConfig{
			Prefix: "p", Delimiter: ".", AdjustSchemaName: identity, AdjustFieldName: identity,
		},
	}
	return Compiler{
		Config: config, Catalog: &catalog.Catalog{Types: types}, Lineage: privacy.NewLineage(config),
		Tables: state.NewRegistry(),
	}
}

func TestCompiler_MoneyWithOtherScaleIsRejectedUnlessExcluded(t *testing.T) {
	const arrayOID, domainOID, compositeOID = 100, 101, 102
	for _, oid := range []uint32{moneyOID, arrayOID, domainOID, compositeOID} {
		compiler := newTestCompiler(catalog.Types{
			moneyOID:     {Name: "money"},
			arrayOID:     {ElementOID: moneyOID},
			domainOID:    {BaseOID: arrayOID},
			compositeOID: {Name: "public.pair", ComponentOIDs: []uint32{domainOID}},
		})
		compile := func(moneyScale int) error {
			compiler.Catalog.MoneyScale = moneyScale
			schema := &catalog.TableSchema{Columns: []catalog.Column{{Attnum: 1, Name: "yen", Type: oid, Modifier: -1}}}
			_, err := compiler.Compile(catalog.TableName{Schema: "public", Name: "prices"}, schema)
			return err
		}
		if err := compile(2); err != nil {
			t.Errorf("type %d with two decimals: %v", oid, err)
		}
		if err := compile(0); !errs.HasCode(err, errs.MoneyScaleUnsupported) || !strings.Contains(err.Error(), "yen") {
			t.Errorf("type %d with no decimals: %v", oid, err)
		}
		compiler.Config.Columns.Exclude = settings.Patterns{{Match: func(string) bool { return true }}}
		compiler.Lineage = privacy.NewLineage(compiler.Config)
		if err := compile(0); err != nil {
			t.Errorf("type %d, excluded: %v", oid, err)
		}
	}
}

func TestProbeSource_ValuesAreStable(t *testing.T) {
	compiler := newTestCompiler(catalog.Types{25: {Name: "text"}})
	schema := &catalog.TableSchema{Columns: []catalog.Column{{Attnum: 1, Name: "note", Type: 25, Modifier: -1}}}
	_, source, err := compiler.NewProbeSource(catalog.TableName{Schema: "s", Name: "t"}, schema)
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	err = source(t.Context(), nil, func(batch *envelope.Batch) error {
		return batch.ForEach(func(record *envelope.Record) error {
			value := record.Value.Items()
			block := value[envelope.EnvelopeSource].Items()
			rows = append(rows, fmt.Sprintf("%s %s %s %s %d %s", block[envelope.SourceVersion].Bytes(),
				block[envelope.SourceDB].Bytes(), block[envelope.SourceSnapshot].Bytes(),
				block[envelope.SourceSequence].Bytes(), block[envelope.SourceTsMs].Int(),
				value[envelope.EnvelopeAfter].Items()[0].Bytes()))
			return nil
		})
	})
	expected := `version database true [null,"0"] 1593999000000 ` + strings.Repeat("Probe ", 50)
	if err != nil || len(rows) != 24 || rows[1] != expected {
		t.Errorf("rows are %q, expected 24 with the second %q; error %v", rows, expected, err)
	}
}
