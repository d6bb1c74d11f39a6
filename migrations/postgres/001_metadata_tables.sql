-- The checkpoint entries of each connector. They commit in the same transaction as the rows.
CREATE TABLE walclock_bookmarks (
    connector text NOT NULL,
    name      text NOT NULL,
    value     text NOT NULL,
    PRIMARY KEY (connector, name)
);

-- The session that may write a checkpoint entry. An empty name matches all entries of the connector.
CREATE TABLE walclock_owners (
    connector text   NOT NULL,
    name      text   NOT NULL,
    owner     bigint NOT NULL,
    PRIMARY KEY (connector, name)
);

-- The mapping of each source table to a target table. A row with an empty target tracks a snapshot in progress.
CREATE TABLE walclock_tables (
    target    text NOT NULL,
    connector text NOT NULL,
    source    text NOT NULL,
    state     text NOT NULL,
    PRIMARY KEY (target, connector, source)
);

CREATE TABLE walclock_version (version integer PRIMARY KEY);
