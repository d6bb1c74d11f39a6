package config

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/walclock/walclock/internal/secret"
)

var (
	isSecretKey = regexp.MustCompile(`(?i)(?:password|passwd|passphrase|secret|token|user\.info|` +
		`jaas\.config|keystore\.key|(?:api|access|private)[._]key|license)\s*$`).MatchString
	// A secret inside a value, as the second group: in a URL's authority, its query, or QuestDB's list, where ;; is
	// one semicolon. A password that should have been percent-encoded runs to the last @.
	secretParts = []*regexp.Regexp{
		regexp.MustCompile(`(://[^:/?#@]*:)([^/?#]*|[^?]*|[^=]*)(@)`),
		regexp.MustCompile(`(?i)([?&]\w*(?:password|secret|token)=)([^&]*)()`),
		regexp.MustCompile(`(?i)((?:::|;)\s*(?:\w*password|pass|token\w*)\s*=)((?:[^;]|;;)*)()`),
	}
)

// MaskValue returns value with its secrets masked, and whether it holds a secret. A provider reference is not a secret.
func MaskValue(key, value string) (masked string, isSecret bool) {
	key = MaskKey(key) // a salt that ends in "secret" does not make the column list one
	if isSecretKey(key) && value != "" && !isReference(value) {
		return secret.Redacted, true
	}
	masked = value
	for _, part := range secretParts {
		masked = part.ReplaceAllStringFunc(masked, func(text string) string {
			match := part.FindStringSubmatch(text)
			if match[2] == "" || isReference(match[2]) {
				return text
			}
			return match[1] + secret.Redacted + match[3]
		})
	}
	return masked, masked != value || isSecretKey(key)
}

// MaskValues returns a config with its secrets masked.
func MaskValues(values map[string]string) map[string]string {
	masked := make(map[string]string, len(values))
	for key, name := range MaskKeys(values) {
		masked[name], _ = MaskValue(name, values[key])
	}
	return masked
}

// RegisterSecrets registers the secrets in value, so that they are masked in all output.
func RegisterSecrets(key, value string) {
	if isSecretKey(MaskKey(key)) {
		secret.Register(value)
		if _, password, hasColon := strings.Cut(value, ":"); hasColon && strings.HasSuffix(key, "user.info") {
			secret.Register(password)
		}
	}
	for _, part := range secretParts {
		for _, match := range part.FindAllStringSubmatch(value, 16) {
			secret.Register(match[2])
			if unescaped, err := url.PathUnescape(match[2]); err == nil {
				secret.Register(unescaped)
			}
		}
	}
}

// maskArguments masks the arguments of a message that quote a value, or a substring of it.
func maskArguments(args []any, value string) []any {
	masked := make([]any, len(args))
	for i, arg := range args {
		masked[i] = arg
		if text, ok := arg.(string); ok && text != "" &&
			strings.Contains(strings.ToLower(value), strings.ToLower(text)) {
			masked[i] = secret.Redacted
		} else if err, ok := arg.(error); ok {
			masked[i] = secret.NewReplacer([]string{value}).Replace(err.Error())
		}
	}
	return masked
}
