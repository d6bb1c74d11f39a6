package connectors

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
)

var (
	converters = []string{"key.converter", "value.converter", "header.converter"}
	// sharedClientKeys, at the top level of the worker's file, apply to every client role.
	sharedClientKeys = []string{
		"bootstrap.servers", "compression.type", "client.id", "security.protocol", "sasl.*", "ssl.*",
	}
	// sharedRegistryKeys, at the top of the worker's file, serve an AvroConverter that names no registry.
	sharedRegistryKeys = []string{"schema.registry.*", "basic.auth.*", "bearer.auth.*"}
)

// readInherited returns the keys that connectors inherit from the worker, with their provider references unresolved.
// They are validated here, so that an error is reported once and with the file that holds it.
func readInherited(k config.Keys) map[string]string {
	inherited := map[string]string{}
	inheritKeys := func(from config.Keys, prefix string, patterns ...string) {
		for _, pattern := range patterns {
			for _, key := range from.ListMatching(pattern) {
				inherited[prefix+key] = from.GetEntry(key).GetRawValue()
			}
		}
	}
	config.LoadHostAccess(k)
	inheritKeys(k, "", config.HostKeys...)

	k.Ignore(sharedRegistryKeys...)
	for _, converter := range converters {
		if strings.HasSuffix(strings.ToLower(k.Peek(converter)), "avroconverter") &&
			!k.Has(converter+".schema.registry.url") {
			inheritKeys(k, converter+".", sharedRegistryKeys...)
		}
	}
	inheritKeys(k, "", "key.converter*", "value.converter*", "header.converter*", "topic.creation.enable")
	ParseFormats(k.WithOverrides(inherited))

	readClient(k)
	k.Bool("topic.creation.enable", true, "Whether source connectors create the topics that they need.")
	k.Ignore("confluent.license", "confluent.topic.*")
	for _, role := range clientRoles {
		readClientKeys(k.WithPrefix(role + "."))
		inheritKeys(k, role+".override.", sharedClientKeys...)
		inheritKeys(k.WithPrefix(role+"."), role+".override.", "*")
	}
	return inherited
}

// newConnectorKeys returns a reader of a connector's keys, with the worker's added.
func (w Worker) newConnectorKeys(section config.Section) config.Keys {
	if !section.IsRemote {
		k := config.NewKeys(w.mergeInherited(section.Values))
		config.LoadHostAccess(k)
		return k
	}
	own := maps.Clone(section.Values)
	var forbidden []string
	for _, pattern := range config.HostKeys {
		forbidden = append(forbidden, config.NewKeys(own).ListMatching(pattern)...)
	}
	for _, key := range forbidden {
		delete(own, key)
	}
	k := config.NewRemoteKeys(w.mergeInherited(own), own, nil)
	config.LoadHostAccess(k)
	for _, key := range forbidden {
		k.Reject(key, "cannot be sent over REST: give it in the worker's file")
	}
	w.removeCredentials(k)
	return k
}

// mergeInherited returns a connector's keys with the worker's added. As in Connect, a connector that names a converter
// takes none of the worker's settings for it.
func (w Worker) mergeInherited(own map[string]string) map[string]string {
	values := map[string]string{}
	for key, value := range w.inherited {
		replaced := slices.ContainsFunc(converters, func(converter string) bool {
			return own[converter] != "" && strings.HasPrefix(key, converter)
		})
		if !replaced {
			values[key] = value
		}
	}
	maps.Copy(values, own)
	return values
}

var (
	// selectsCredentialRecipient matches the keys that determine which server receives a client's credentials, or in
	// what form.
	selectsCredentialRecipient = regexp.MustCompile(
		`^(?:bootstrap\.servers|security\.protocol|sasl\.mechanisms?|sasl\.oauthbearer\.token\.endpoint\.url|` +
			`sasl\.jaas\.config|schema\.registry\.url|` +
			`(?:schema\.registry\.)?ssl\.(?:truststore|endpoint)\..*)$`).MatchString
	// isIdentityKey matches the credentials that are not secrets themselves. A token endpoint may be a token's file.
	isIdentityKey = regexp.MustCompile(`(?:^|\.)(?:ssl\.keystore\..*|sasl\.username|token\.endpoint\.url)$`).MatchString
)

// removeCredentials removes the worker's credentials from each client that a remote config redirects.
func (w Worker) removeCredentials(k config.Keys) {
	for _, prefix := range []string{
		"producer.override.", "consumer.override.", "admin.override.", "key.converter.", "value.converter.",
		"header.converter.",
	} {
		client := k.WithPrefix(prefix)
		keys := client.ListMatching("*")
		redirectingKeys := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			inherited, ok := w.inherited[prefix+key]
			return !client.GetEntry(key).IsRemote() || !selectsCredentialRecipient(key) ||
				ok && inherited == client.GetEntry(key).GetRawValue()
		})
		// A client with its own login to the worker's brokers may still use the worker's certificate.
		loginOnly := slices.Equal(redirectingKeys, []string{"sasl.jaas.config"})
		for _, key := range keys {
			_, isCredential := config.MaskValue(key, client.GetEntry(key).GetRawValue())
			isCredential = (isCredential || isIdentityKey(key)) && !strings.Contains(key, "truststore")
			servesAnyLogin := strings.HasPrefix(key, "ssl.") || key == tokenEndpointKey
			if len(redirectingKeys) > 0 && isCredential && !client.GetEntry(key).IsRemote() &&
				(!loginOnly || !servesAnyLogin) {
				client.GetEntry(key).Remove()
			}
		}
	}
}

// describeMissingCredentials returns the sentence that ends an error about a remote config's missing credentials.
func describeMissingCredentials(k config.Keys) string {
	if !k.IsRemoteConfig() {
		return ""
	}
	return ". A config sent over REST that changes where or how a client connects is not given the worker's credentials"
}
