package envelope

import "hash/crc32"

// Protection identifies the rule that hides a column's values, so that a sink can detect when the values that it
// stored earlier reveal more than the current rule allows. The zero value means no rule.
//
// The low bits hold a [ProtectionKind] and the rest a parameter. The number is stored in headers and metadata tables.
type Protection uint32

// ProtectionKind is the kind of rule of a [Protection].
type ProtectionKind uint8

// The kinds of protection. Their numbers are stored.
const (
	Unprotected ProtectionKind = iota
	// Masked replaces every value with a constant.
	Masked
	// Hashed replaces each value with its salted hash.
	Hashed
	// Truncated keeps a prefix of each value.
	Truncated
	// Excluded omits the column, so only a sink's table metadata has this kind.
	Excluded
	// MaskedOrHashed is inferred from Debezium's "masked" schema parameter, which does not name the rule.
	MaskedOrHashed
)

const (
	protectionKindBits     = 3
	maxProtectionParameter = 1<<(32-protectionKindBits) - 1
)

// NewProtection returns the protection of a kind. The parameter is the prefix length for [Truncated], and the
// [FingerprintRule] for [Masked] and [Hashed].
func NewProtection(kind ProtectionKind, parameter int) Protection {
	return Protection(min(parameter, maxProtectionParameter))<<protectionKindBits | Protection(kind)
}

// FingerprintRule digests a rule's output for a fixed input. The result has 16 bits, too few to identify a salt.
func FingerprintRule(output []byte) int { return int(crc32.ChecksumIEEE(output) >> 16) }

// Kind returns the kind of rule.
func (p Protection) Kind() ProtectionKind { return ProtectionKind(p & (1<<protectionKindBits - 1)) }

// Satisfies reports whether values that were written under p may remain stored once the rule is required.
func (p Protection) Satisfies(required Protection) bool {
	switch {
	case p == required || required.Kind() == Unprotected || p.Kind() == Excluded:
		return true
	case required.Kind() == Excluded:
		return false
	case p.Kind() == Truncated:
		return required.Kind() == Truncated && p < required
	case p.Kind() == MaskedOrHashed:
		return required.Kind() == Hashed
	}
	return p.Kind() == Masked
}

// WithProtection returns a copy of s that has the protection.
func (s *Schema) WithProtection(protection Protection) *Schema {
	protected := s.Clone()
	protected.Protection = protection
	return protected
}
