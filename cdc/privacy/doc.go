// Package privacy resolves the exclusions and masks of a config for each table and column.
//
// Rules fail closed. The [Lineage] follows renames, table swaps and detached partitions, and is stored in the
// checkpoint, so a protected value stays protected under any later name. A column of a Relation message that may be a
// protected one is protected. [CheckRules] rejects a rule that protects less than it appears to.
package privacy
