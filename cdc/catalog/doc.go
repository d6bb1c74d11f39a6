// Package catalog reads the source's system catalogs, and compares table schemas.
//
// [Load] reads one consistent [Catalog] and locks no user table. Everything else is a pure function: [DetectDrift]
// finds values that have changed without row events, [Catalog.DetectPublicationGap] finds periods in which changes
// were not published, and [InferSchema] reconstructs a schema that no catalog read has seen.
// [TableSchema] and [PartitionNode] are stored in the checkpoint, so their JSON must not change.
package catalog
