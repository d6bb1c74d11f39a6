package connectors

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/config"
)

// subjectStrategies are in the order of [converter.SubjectStrategy].
var subjectStrategies = []string{
	"io.confluent.kafka.serializers.subject.TopicNameStrategy",
	"io.confluent.kafka.serializers.subject.RecordNameStrategy",
	"io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
}

// readRegistry reads AvroConverter's keys, under key.converter. or value.converter.
func readRegistry(k config.Keys, recordPart string) converter.Registry {
	r := converter.Registry{
		DisableAutoRegister: !k.Bool("auto.register.schemas", true,
			"AvroConverter: whether new schemas are registered, or must be there already."),
		SanitizeNames: k.Bool("scrub.invalid.names", false,
			"AvroConverter: whether `_` replaces what Avro does not allow in a field's name."),
		SubjectStrategy: readSubjectStrategy(k, recordPart),
	}
	r.TLS = readTLS(k.WithPrefix("schema.registry.")).NewClientConfig(readRegistryAddress(k, &r)...)
	k.Ignore("schemas.cache.config", "max.schemas.per.subject", "enhanced.avro.schema.support", "normalize.schemas",
		"latest.compatibility.strict")
	for key, only := range map[string]string{
		"use.latest.version": "false", "use.schema.id": "-1", "connect.meta.data": "true",
	} {
		value := k.String(key, only, "AvroConverter: only the default is supported.")
		if !strings.EqualFold(value,
			only) {
			k.Reject(key, "is %q: each record is written with the whole of its own schema, so remove the key", value)
		}
	}
	return r
}

func readRegistryAddress(k config.Keys, r *converter.Registry) (hosts []string) {
	const key = "schema.registry.url"
	for _, address := range k.List(key, "", "AvroConverter: the schema registry's URLs, which are tried in turn.") {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			k.Reject(key, "is not a list of URLs such as http://registry:8081")
			return nil
		}
		if u.User != nil {
			r.User = u.User.Username()
			r.Password, _ = u.User.Password()
			u.User = nil
		}
		r.URLs = append(r.URLs, u.String())
		hosts = append(hosts, u.Hostname())
	}
	if len(r.URLs) == 0 {
		k.Reject(key, "is missing: AvroConverter needs a schema registry, such as http://registry:8081")
	}
	k.Choice("basic.auth.credentials.source", "USER_INFO",
		"AvroConverter: the source of the user and password. Both "+
			"sources are read.", "USER_INFO", "URL")
	infoKey := k.ResolveAlias("basic.auth.user.info", "schema.registry.basic.auth.user.info")
	info := k.String(infoKey, "", "AvroConverter: the registry's `user:password`.")
	if info != "" {
		var hasColon bool
		r.User, r.Password, hasColon = strings.Cut(info, ":")
		if !hasColon {
			k.Reject(infoKey, "has no colon: write user:password")
		}
	}
	k.Choice("bearer.auth.credentials.source", "STATIC_TOKEN", "AvroConverter: where a bearer token comes from.",
		"STATIC_TOKEN")
	r.BearerToken = k.String("bearer.auth.token", "", "AvroConverter: a bearer token for the registry.")
	providedInfo, _ := k.GetEntry(infoKey).GetProvidedValue()
	providedToken, _ := k.GetEntry("bearer.auth.token").GetProvidedValue()
	if providedInfo != "" || providedToken != "" {
		r.GetCredentials = newRegistryCredentialsFunc(k.GetEntry(infoKey).NewResolver(),
			k.GetEntry("bearer.auth.token").NewResolver(), r.User, r.Password)
	}
	return hosts
}

// newRegistryCredentialsFunc falls back on the user and password of the URL.
func newRegistryCredentialsFunc(
	info, bearer secretFunc, urlUser, urlPassword string,
) func() (user, password, token string, err error) {
	return func() (string, string, string, error) {
		pair, infoErr := info()
		token, tokenErr := bearer()
		user, password, hasColon := strings.Cut(config.Unquote(pair), ":")
		if !hasColon {
			user = urlUser
			password = urlPassword
		}
		return user, password, config.Unquote(token), cmp.Or(infoErr, tokenErr)
	}
}

func readSubjectStrategy(k config.Keys, recordPart string) converter.SubjectStrategy {
	key := recordPart + ".subject.name.strategy"
	class := k.String(key, subjectStrategies[0],
		"AvroConverter: TopicNameStrategy (`TOPIC-"+recordPart+
			"`), RecordNameStrategy (the record's full name) or TopicRecordNameStrategy (`TOPIC-NAME`).")
	strategy := config.FindClassIndex(class, subjectStrategies)
	if strategy < 0 {
		k.Reject(key, "is %q: use TopicNameStrategy, RecordNameStrategy or TopicRecordNameStrategy", class)
	}
	return converter.SubjectStrategy(max(strategy, 0))
}
