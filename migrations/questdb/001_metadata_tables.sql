-- Every row has the same timestamp, so deduplication turns each write into an upsert by the other keys.

-- The checkpoint entries of each connector. For each name, the row with the highest epoch is current. Owners write to
-- different slots, so one that has been fenced cannot overwrite its successor.
CREATE TABLE IF NOT EXISTS walclock_bookmarks (
    connector VARCHAR, name VARCHAR, slot INT, epoch LONG, value VARCHAR, ts TIMESTAMP
) TIMESTAMP(ts) PARTITION BY YEAR WAL DEDUP UPSERT KEYS(ts, connector, name, slot);

-- The session that may write a checkpoint entry. An empty name matches all entries of the connector.
CREATE TABLE IF NOT EXISTS walclock_owners (
    connector VARCHAR, name VARCHAR, epoch LONG, ts TIMESTAMP
) TIMESTAMP(ts) PARTITION BY YEAR WAL DEDUP UPSERT KEYS(ts, connector, name);

-- The mapping of each source table to a target table. A row with an empty target tracks a snapshot in progress.
CREATE TABLE IF NOT EXISTS walclock_tables (
    target VARCHAR, connector VARCHAR, source VARCHAR, state VARCHAR, ts TIMESTAMP
) TIMESTAMP(ts) PARTITION BY YEAR WAL DEDUP UPSERT KEYS(ts, target, connector, source);

-- The remaining steps of a table alteration.
CREATE TABLE IF NOT EXISTS walclock_alterations (
    connector VARCHAR, target VARCHAR, state VARCHAR, ts TIMESTAMP
) TIMESTAMP(ts) PARTITION BY YEAR WAL DEDUP UPSERT KEYS(ts, connector, target);

CREATE TABLE IF NOT EXISTS walclock_version (
    version INT, ts TIMESTAMP
) TIMESTAMP(ts) PARTITION BY YEAR WAL DEDUP UPSERT KEYS(ts, version);
