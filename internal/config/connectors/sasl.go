package connectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/walclock/walclock/internal/config"
)

const jaasKey = "sasl.jaas.config"

// saslKeys are a client's authentication keys.
type saslKeys struct {
	mechanism            string
	jaas, user, password secretFunc
	oauth                oauthKeys
}

func readSASLKeys(k config.Keys) saslKeys {
	k.Ignore("sasl.login.refresh.*", "sasl.login.retry.*", "sasl.login.*.timeout.ms", "sasl.kerberos.*")
	return saslKeys{
		mechanism: k.Choice(k.ResolveAlias("sasl.mechanism", "sasl.mechanisms"), "", "The SASL mechanism.", "PLAIN",
			"SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"),
		jaas: k.Credential(jaasKey, "The login,"+
			" such as `org.apache.kafka.common.security.scram.ScramLoginModule required username=\"u\" "+
			"password=\"p\";`."),
		user:     k.Credential("sasl.username", "The user, instead of `sasl.jaas.config`."),
		password: k.Credential("sasl.password", "The password, instead of `sasl.jaas.config`."),
		oauth:    readOAuthKeys(k),
	}
}

// buildMechanism returns the mechanism, which reads its credentials again for each connection.
func (s saslKeys) buildMechanism(k config.Keys) sasl.Mechanism {
	options := func() (map[string]string, error) {
		text, err := s.jaas()
		if err != nil {
			return nil, err
		}
		options, err := parseJAAS(text)
		if err != nil {
			return nil, fmt.Errorf("%s %w", k.FullName(jaasKey), err)
		}
		return options, nil
	}
	switch s.mechanism {
	case "":
		if k.Peek(k.FullName(k.ResolveAlias("sasl.mechanism", "sasl.mechanisms"))) == "" {
			k.Reject("sasl.mechanism", "is missing, and Kafka's default, GSSAPI, is not supported: use PLAIN, "+
				"SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
		}
		return nil
	case "OAUTHBEARER":
		return s.oauth.buildMechanism(k, options)
	}
	login := func(context.Context) (scram.Auth, error) {
		given, err := options()
		user, userErr := s.user()
		pass, passErr := s.password()
		auth := scram.Auth{
			User:    cmp.Or(given["username"], config.Unquote(user)),
			Pass:    cmp.Or(given["password"], pass),
			IsToken: strings.EqualFold(given["tokenauth"], "true"),
		}
		if err = cmp.Or(err, userErr, passErr); err == nil && (auth.User == "" || auth.Pass == "") {
			err = fmt.Errorf("%s must give a username and a password for %s%s", k.FullName(jaasKey), s.mechanism,
				describeMissingCredentials(k))
		}
		return auth, err
	}
	_, err := login(context.Background())
	k.AddError(err)
	switch s.mechanism {
	case "SCRAM-SHA-256":
		return scram.Sha256(login)
	case "SCRAM-SHA-512":
		return scram.Sha512(login)
	}
	return plain.Plain(func(ctx context.Context) (plain.Auth, error) {
		auth, err := login(ctx)
		return plain.Auth{User: auth.User, Pass: auth.Pass}, err
	})
}

var (
	jaasHead   = regexp.MustCompile(`(?i)^[\w.$]+\s+(?:required|requisite|sufficient|optional)\b\s*`)
	jaasOption = regexp.MustCompile(`(?s)^([\w.-]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;"']+))\s*`)
	jaasEscape = regexp.MustCompile(`(?s)\\(.)`)
)

// parseJAAS returns the options of one login module, with the names in lower case but for what follows extension_.
// Its errors quote nothing.
func parseJAAS(text string) (map[string]string, error) {
	options := map[string]string{}
	text = strings.TrimSpace(config.TrimOuterQuotes(text))
	if text == "" {
		return options, nil
	}
	head := jaasHead.FindString(text)
	if head == "" {
		return nil, errors.New(`must start with a login module and "required", as in PlainLoginModule required ` +
			`username="USER" password="PASSWORD";`)
	}
	for text = text[len(head):]; text != "" && text != ";"; {
		match := jaasOption.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf(`has no name="value" as its option number %d: use straight quotes, `+
				`and write one inside a value as \"`, len(options)+1)
		}
		name := strings.ToLower(match[1])
		value := jaasEscape.ReplaceAllString(match[2]+match[3], "$1") + match[4]
		if strings.HasPrefix(name, extensionPrefix) {
			name = extensionPrefix + match[1][len(extensionPrefix):]
		}
		config.RegisterSecrets(name, value)
		options[name] = value
		text = text[len(match[0]):]
	}
	return options, nil
}
