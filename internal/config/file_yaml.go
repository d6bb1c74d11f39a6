package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// document is the YAML form of a worker and its connectors.
type document struct {
	Worker     map[string]string   `yaml:"worker,omitempty"`
	Connectors []map[string]string `yaml:"connectors"`
}

// quotedValue is how the library's messages show a value, which may be a secret.
var quotedValue = regexp.MustCompile("(?s) `.*?` into|anchor '.*' referenced")

// ParseYAML parses documents that each have a worker map, a connectors list or both.
func ParseYAML(text []byte) ([]map[string]string, error) {
	all, err := decodeYAML(text)
	if err == nil {
		return all, nil
	}
	message := quotedValue.ReplaceAllStringFunc(err.Error(), func(quoted string) string {
		if quoted[0] == ' ' {
			return " into"
		}
		return "anchor: put a value that starts with * in quotes"
	})
	if bytes.Contains(text, []byte("\n\t")) {
		message += " (YAML is indented with spaces, not tabs)"
	}
	return nil, fmt.Errorf("expected a worker map and a connectors list, each of plain keys and values: %.500s",
		message)
}

func decodeYAML(text []byte) (all []map[string]string, err error) {
	// The structure is checked in a separate pass, since decoding is quadratic in the number of a map's keys.
	nodeDecoder := yaml.NewDecoder(bytes.NewReader(text))
	documents := yaml.NewDecoder(bytes.NewReader(text))
	documents.KnownFields(true)
	for len(all) <= maxSections {
		var node yaml.Node
		var d document
		if err = nodeDecoder.Decode(&node); errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = checkStructure(&node, 0)
		}
		if err == nil {
			err = documents.Decode(&d)
		}
		if err != nil {
			return nil, err
		}
		if d.Worker != nil {
			all = append(all, d.Worker)
		}
		all = append(all, d.Connectors...)
	}
	return all, nil
}

func checkStructure(node *yaml.Node, depth int) error {
	switch {
	case depth > maxNesting:
		return fmt.Errorf("line %d is nested more than %d deep", node.Line, maxNesting)
	case len(node.Content) > 2*MaxKeys:
		return errTooManyKeys
	case node.Kind == yaml.ScalarNode && node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!"):
		return fmt.Errorf("line %d: put a value that starts with ! in quotes", node.Line) // or it would read as empty
	}
	for _, child := range node.Content {
		if err := checkStructure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// WriteYAML writes sections as one YAML file that `walclock run` takes, with the secrets masked.
func WriteYAML(w io.Writer, sections []Section) error {
	var d document
	for _, section := range sections {
		values := MaskValues(section.Values)
		if section.IsWorker() {
			d.Worker = values
		} else {
			d.Connectors = append(d.Connectors, values)
		}
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(d)
}
