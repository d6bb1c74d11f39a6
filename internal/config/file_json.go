package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// jsonObject is an object's members in order, including those with repeated names.
type jsonObject []jsonMember

type jsonMember struct {
	name  string
	value json.RawMessage
}

// UnmarshalJSON implements [json.Unmarshaler]. It appends to the members that the object has.
func (o *jsonObject) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	opening, _ := decoder.Token() // text is valid JSON
	if opening == nil {
		return nil // null has no members
	}
	if opening != json.Delim('{') {
		return errors.New("not an object")
	}
	for decoder.More() {
		name, _ := decoder.Token()
		member := jsonMember{name: fmt.Sprint(name)}
		if err := decoder.Decode(&member.value); err != nil {
			return err
		}
		*o = append(*o, member)
	}
	return nil
}

// ParseJSON reads the body of Connect's POST /connectors, with a name and a config, or a bare config.
func ParseJSON(text []byte, findSeparators ListSeparatorFinder) ([]map[string]string, error) {
	members, err := decodeConfigMembers(text)
	if err != nil {
		return nil, err
	}
	var assignments []Assignment
	for _, member := range members {
		var value string
		switch raw := member.value; {
		case raw[0] == '{' || raw[0] == '[':
			return nil, fmt.Errorf("%s must be a string: write a list with commas between its items",
				MaskKey(member.name))
		case string(raw) == "null":
			continue
		case json.Unmarshal(raw, &value) != nil:
			value = string(raw) // a number or a boolean
		}
		assignments = append(assignments, Assignment{member.name, value})
	}
	values, err := collectAssignments(assignments, findSeparators)
	return []map[string]string{values}, err
}

// decodeConfigMembers returns the top-level members, followed by those of "config" if there is one.
func decodeConfigMembers(text []byte) (jsonObject, error) {
	var top, config jsonObject
	if err := json.Unmarshal(text, &top); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d is not valid JSON: %w", 1+strings.Count(string(text[:syntax.Offset]), "\n"),
				err)
		}
		return nil, errors.New("expected a JSON object with a name and a config")
	}
	hasConfig := false
	for _, member := range top {
		if member.name != "config" {
			continue
		}
		hasConfig = true
		if err := json.Unmarshal(member.value, &config); err != nil {
			return nil, errors.New(`"config" must be an object of keys and values`)
		}
	}
	if hasConfig { // GET /connectors/NAME adds "tasks" and "type"
		top = slices.DeleteFunc(top, func(m jsonMember) bool {
			return m.name == "config" || m.name == "tasks" || m.name == "type"
		})
	}
	return append(top, config...), nil
}
