package envelope

import "regexp"

// MaxTopicNameLength is the length limit of a Kafka topic name, in bytes.
const MaxTopicNameLength = 249

// invalidTopicCharacter matches a character that Kafka does not allow in a topic name.
var invalidTopicCharacter = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// HasOnlyTopicCharacters reports whether text can be a part of a Kafka topic name. It is true for empty text.
func HasOnlyTopicCharacters(text string) bool { return !invalidTopicCharacter.MatchString(text) }

// IsValidTopicName reports whether Kafka accepts name as the name of a topic.
func IsValidTopicName(name string) bool {
	isReserved := name == "" || name == "." || name == ".."
	return !isReserved && len(name) <= MaxTopicNameLength && HasOnlyTopicCharacters(name)
}

// ReplaceInvalidTopicCharacters replaces each character of text that Kafka does not allow in a topic name.
func ReplaceInvalidTopicCharacters(text, replacement string) string {
	return invalidTopicCharacter.ReplaceAllLiteralString(text, replacement)
}

// SanitizeTopicName replaces each invalid character of name with an underscore, and truncates it to the length limit.
func SanitizeTopicName(name string) string {
	name = ReplaceInvalidTopicCharacters(name, "_")
	return name[:min(len(name), MaxTopicNameLength)]
}
