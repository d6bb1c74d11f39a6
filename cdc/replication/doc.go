// Package replication manages a connector's replication slot and publication, and checks that the source can be
// captured.
//
// The checks, [Selector] and [DecideStartup] change nothing, and report every error that they find, not only the
// first. Only [Slot] and [Publication] change the source. The publication is created before the slot, since decoding
// fails on WAL that is older than the publication.
package replication
