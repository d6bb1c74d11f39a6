package pgtext

// SessionSettings make a PostgreSQL session print what [NewParser] reads, whatever the role or the database has set.
const SessionSettings = `SET client_encoding = 'UTF8'; SET DateStyle = 'ISO, MDY'; SET TimeZone = 'UTC';
	SET IntervalStyle = 'postgres'; SET extra_float_digits = 3; SET bytea_output = 'hex'; SET lc_monetary = 'C';`
