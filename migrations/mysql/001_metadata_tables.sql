-- The checkpoint entries of each connector. They commit in the same transaction as the rows.
CREATE TABLE IF NOT EXISTS walclock_bookmarks (
    connector VARBINARY(512)  NOT NULL,
    name      VARBINARY(1024) NOT NULL,
    value     LONGTEXT        NOT NULL,
    PRIMARY KEY (connector, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4;

-- The session that may write a checkpoint entry. An empty name matches all entries of the connector.
CREATE TABLE IF NOT EXISTS walclock_owners (
    connector VARBINARY(512)  NOT NULL,
    name      VARBINARY(1024) NOT NULL,
    owner     BIGINT          NOT NULL,
    PRIMARY KEY (connector, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The mapping of each source table to a target table. A row with an empty target tracks a snapshot in progress.
CREATE TABLE IF NOT EXISTS walclock_tables (
    target    VARBINARY(512)  NOT NULL,
    connector VARBINARY(512)  NOT NULL,
    source    VARBINARY(1024) NOT NULL,
    state     LONGTEXT        NOT NULL,
    PRIMARY KEY (target, connector, source)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4;

CREATE TABLE IF NOT EXISTS walclock_version (version INT PRIMARY KEY) ENGINE = InnoDB;
