package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/secret"
)

type providerKind int

const (
	envProvider providerKind = iota
	fileProvider
	directoryProvider
)

// Both are in the order of providerKind.
var (
	providerNames   = []string{"env", "file", "directory"}
	providerClasses = []string{
		"org.apache.kafka.common.config.provider.EnvVarConfigProvider",
		"org.apache.kafka.common.config.provider.FileConfigProvider",
		"org.apache.kafka.common.config.provider.DirectoryConfigProvider",
	}
)

// referencePattern is ${PROVIDER:NAME} or ${PROVIDER:PATH:NAME}.
var referencePattern = regexp.MustCompile(`\$\{\s*([\w.-]+)\s*:(?:([^}]*?):)?([^}]*)\}`)

// maxReferences bounds the files that are read for one value.
const maxReferences = 32

func isReference(value string) bool {
	value = Unquote(value)
	return value != "" && referencePattern.FindString(value) == value
}

// provider is a config provider, with its allowlist if the worker's file sets one.
type provider struct {
	kind      providerKind
	name      string
	variables *regexp.Regexp
	paths     []string
}

func readProviders(k Keys) map[string]provider {
	providers := map[string]provider{}
	names := k.List("config.providers", "",
		"The names of config providers. `env`, `file` and `directory` need not be listed.")
	for _, name := range slices.Concat(providerNames, names) {
		keys := k.WithPrefix("config.providers." + name + ".")
		defaultClass := ""
		if i := slices.Index(providerNames, name); i >= 0 {
			defaultClass = providerClasses[i]
		}
		class := keys.String("class", defaultClass, "The provider's kind.")
		kind := FindClassIndex(class, providerClasses)
		if kind < 0 {
			keys.Reject("class", "is %q: use EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider",
				class)
			keys.Ignore("*")
			continue
		}
		p := provider{kind: providerKind(kind), name: name}
		if p.kind != envProvider {
			p.paths = keys.List("param.allowed.paths", "",
				"The only files and directories that it may read. Configs sent over REST need it.")
		} else if pattern := keys.String("param.allowlist.pattern", "",
			"The only variables that it may read. Configs sent over REST need it."); pattern != "" {
			var err error
			p.variables, err = regexp.Compile("^(?:" + pattern + ")$")
			if err != nil {
				keys.Reject("param.allowlist.pattern", "is not a regular expression: %v", err)
			}
		}
		providers[strings.ToLower(name)] = p
	}
	return providers
}

// NewResolver returns a function that resolves the provider references in the entry's value. It is safe for concurrent
// use. As in Connect, text that names no provider is unchanged, and a provider's output is not resolved again.
func (e Entry) NewResolver() func() (string, error) {
	return e.resolveText(e.GetRawValue())
}

// resolveText is [Entry.NewResolver] for raw, which is the key's value or a part of its name.
func (e Entry) resolveText(raw string) func() (string, error) {
	name := e.getFullName()
	isRemote := e.IsRemote()
	if isReference(raw) {
		raw = Unquote(raw) // quotes around a reference are no part of a password
	}
	var providers map[string]provider
	if strings.Contains(raw, "${") {
		providers = LoadHostAccess(e.keys).providers
	}
	return func() (value string, err error) {
		count := 0
		value = referencePattern.ReplaceAllStringFunc(raw, func(text string) string {
			match := referencePattern.FindStringSubmatch(text)
			p, isKnown := providers[strings.ToLower(match[1])]
			if !isKnown || err != nil {
				return text
			}
			count++
			if count > maxReferences {
				err = fmt.Errorf("holds more than %d references to providers", maxReferences)
				return text
			}
			given, providerErr := p.getValue(strings.TrimSpace(match[2]), strings.TrimSpace(match[3]), isRemote)
			if providerErr != nil {
				err = fmt.Errorf("holds %s: %w", text, providerErr)
			}
			secret.Register(given)
			return given
		})
		RegisterSecrets(name, value)
		return value, err
	}
}

// Variables returns the value of an environment variable.
type Variables func(name string) (string, error)

// GetVariables returns the environment variables that the entry's value may reference.
func (e Entry) GetVariables() Variables {
	p := LoadHostAccess(e.keys).providers["env"]
	isRemote := e.IsRemote()
	return func(name string) (string, error) {
		value, err := p.getValue("", name, isRemote)
		secret.Register(value)
		return value, err
	}
}

func (p provider) getValue(path, name string, isRemote bool) (string, error) {
	if p.kind == envProvider {
		if p.variables == nil && isRemote || p.variables != nil && !p.variables.MatchString(name) {
			return "", fmt.Errorf(
				"config.providers.%s.param.allowlist.pattern in the worker's file does not allow that variable", p.name)
		}
		value, ok := os.LookupEnv(name)
		if !ok {
			return "", errors.New("that environment variable is not set")
		}
		return value, nil
	}
	if path == "" || name == "" {
		return "", errors.New(
			"write ${file:PATH:KEY} for a key of a .properties file, or ${directory:DIRECTORY:FILE} for a whole file")
	}
	if p.kind == directoryProvider {
		if name != filepath.Base(name) {
			return "", errors.New("the file's name must have no slash")
		}
		path = filepath.Join(path, name)
	}
	if (isRemote || p.paths != nil) && !isWithin(path, p.paths) {
		return "", fmt.Errorf("config.providers.%s.param.allowed.paths in the worker's file does not allow that path",
			p.name)
	}
	if err := requireRegularFile(path); err != nil {
		return "", err
	}
	text, err := readText(path)
	if err != nil || p.kind == directoryProvider {
		return strings.TrimRight(string(text), "\r\n"), err
	}
	return findProperty(text, name)
}

func findProperty(text []byte, name string) (string, error) {
	assignments, err := decodeProperties(text)
	if err != nil { // which may quote the file
		return "", errors.New("that file is not in the form of a .properties file")
	}
	for _, a := range slices.Backward(assignments) {
		if a.Key == name {
			return strings.TrimSpace(a.Value), nil
		}
	}
	return "", errors.New("that file has no such key")
}
