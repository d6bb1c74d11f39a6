package errs

import (
	"errors"
	"slices"
	"strings"

	"github.com/rs/zerolog"
)

// remedySeparator precedes the remedy in the message of an error.
const remedySeparator = ". Remedy: "

// Description is an error divided into the members that JSON output has. Secrets in it are not masked.
type Description struct {
	// Code is empty unless the error is fatal.
	Code Code
	// Cause is the message in one line, without the code and the remedy.
	Cause  string
	Remedy string
}

// Describe takes the code and the remedy from the first [FatalError] in err's tree. A retryable error has no type
// that holds a remedy, so its remedy is taken from its message.
func Describe(err error) Description {
	fatal, isFatal := errors.AsType[*FatalError](err)
	if !isFatal {
		cause, remedy, _ := strings.Cut(FormatOneLine(err), remedySeparator)
		return Description{Cause: cause, Remedy: remedy}
	}
	causeOnly := *fatal
	causeOnly.Code = ""
	causeOnly.Remedy = ""
	cause := strings.Replace(err.Error(), fatal.Error(), causeOnly.Error(), 1) // keeps the text of the wrappers
	return Description{Code: fatal.Code, Cause: joinLines(cause), Remedy: fatal.Remedy}
}

// FormatOneLine returns err's message in one line. pgx gives a line for each attempt, with TLS and without.
func FormatOneLine(err error) string { return joinLines(err.Error()) }

func joinLines(message string) string {
	return strings.Join(slices.Compact(strings.Split(message, "\n\t")), " ")
}

// MarshalZerologObject adds the field "code" to a log event, unless c is empty. Use it with EmbedObject.
func (c Code) MarshalZerologObject(event *zerolog.Event) {
	if c != "" {
		event.Str("code", string(c))
	}
}
