package envelope

import "github.com/walclock/walclock/internal/errs"

// keyRemedy lists the two ways to protect a column of a key.
const keyRemedy = "replace the rule with column.mask.hash.v2.SHA-256.with.salt.SALT=SCHEMA.TABLE.COLUMN on " +
	"the source, which hashes the key too; or key the table by other columns with " +
	"message.key.columns=SCHEMA.TABLE:COLUMN"

// CheckAsKey returns a fatal error if f cannot be part of a published or stored key.
func (f Field) CheckAsKey() error {
	switch {
	case f.Schema.Protection.Kind() == Masked:
		return errs.KeyColumnMasked.Errorf("a column of the key is masked, so different rows would get the same key").
			WithColumn(f.Name).WithRemedy(keyRemedy)
	case f.IsExposed:
		return errs.KeyColumnExposed.Errorf(
			"a rule masks or omits this column in the value, and the key would still hold it in clear").
			WithColumn(f.Name).WithRemedy("%s. If the value is not private, keep the column in the value", keyRemedy)
	}
	return nil
}
