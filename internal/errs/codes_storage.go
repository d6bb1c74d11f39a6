package errs

// The codes of stored formats: checkpoints, the commit log, record headers, metadata tables and stored configs.
var (
	FormatTooNew = define("FORMAT_TOO_NEW",
		"Stored state or a record has a format version that only a later release of walclock reads.",
		"Run the release that wrote it, or a later one.")
	FormatUnreadable = define("FORMAT_UNREADABLE",
		"Stored state cannot be parsed, because another program has written it.",
		"Restore it from a backup, or start again under another connector name.")
)
