package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/secret"
)

const keyGroup = "Common"

// pluginAPI serves /connector-plugins.
type pluginAPI struct{ worker connectors.Worker }

type pluginInfo struct {
	Class   string `json:"class"`
	Type    string `json:"type"`
	Version string `json:"version"`
}

type keyDefinition struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	IsRequired    bool     `json:"required"`
	DefaultValue  *string  `json:"default_value"`
	Importance    string   `json:"importance"`
	Documentation string   `json:"documentation"`
	Group         string   `json:"group"`
	Width         string   `json:"width"`
	DisplayName   string   `json:"display_name"`
	Dependents    []string `json:"dependents"`
	OrderInGroup  int      `json:"order_in_group"`
}

type keyValue struct {
	Name              string   `json:"name"`
	Value             *string  `json:"value"`
	RecommendedValues []string `json:"recommended_values"`
	Errors            []string `json:"errors"`
	IsVisible         bool     `json:"visible"`
}

type keyResult struct {
	Definition keyDefinition `json:"definition"`
	Value      keyValue      `json:"value"`
}

type validationResult struct {
	Name       string      `json:"name"`
	ErrorCount int         `json:"error_count"`
	Groups     []string    `json:"groups"`
	Configs    []keyResult `json:"configs"`
}

func listPlugins(r *http.Request) (int, any, error) {
	var plugins []pluginInfo
	for _, class := range connectors.ListClasses() {
		plugins = append(plugins, pluginInfo{class, getTypeName(connectors.IsSourceClass(class)), connectVersion})
	}
	if strings.EqualFold(r.URL.Query().Get("connectorsOnly"), "false") {
		for _, class := range connectors.ListTransformClasses() {
			plugins = append(plugins, pluginInfo{class, "transformation", connectVersion})
		}
	}
	return http.StatusOK, plugins, nil
}

func (a pluginAPI) describePlugin(r *http.Request) (int, any, error) {
	requestedClass := r.PathValue("class")
	values := map[string]string{"connector.class": connectors.FindClass(requestedClass)}
	prefix := ""
	if class := connectors.FindTransformClass(requestedClass); class != "" {
		prefix = "transforms.t."
		values = map[string]string{
			"connector.class": connectors.ListClasses()[0], "transforms": "t", prefix + "type": class,
		}
	} else if values["connector.class"] == "" {
		return 0, nil, newHTTPError(http.StatusNotFound, "Unknown plugin %s.", requestedClass)
	}
	validation := a.worker.Validate(config.Section{Values: values, IsRemote: true}, nil)
	definitions := []keyDefinition{}
	for _, d := range deduplicateDefinitions(validation.Definitions) {
		key, hasPrefix := strings.CutPrefix(d.Key, prefix)
		if !hasPrefix {
			continue
		}
		isRequired := slices.ContainsFunc(validation.Errors, func(message string) bool {
			return strings.HasPrefix(message, d.Key+" ")
		})
		d.Key = key
		definitions = append(definitions, newKeyDefinition(d, isRequired, len(definitions)))
	}
	return http.StatusOK, definitions, nil
}

func deduplicateDefinitions(definitions []config.Definition) []config.Definition {
	seen := map[string]bool{}
	return slices.DeleteFunc(definitions, func(d config.Definition) bool {
		isDuplicate := seen[d.Key]
		seen[d.Key] = true
		return isDuplicate
	})
}

func newKeyDefinition(d config.Definition, isRequired bool, order int) keyDefinition {
	definition := keyDefinition{
		Name:          d.Key,
		Type:          "STRING",
		IsRequired:    isRequired,
		Importance:    "MEDIUM",
		Documentation: d.Doc,
		Group:         keyGroup,
		Width:         "MEDIUM",
		DisplayName:   d.Key,
		Dependents:    []string{},
		OrderInGroup:  order,
	}
	if d.Default != "" {
		masked, _ := config.MaskValue(d.Key, d.Default)
		definition.DefaultValue = &masked
	}
	if isRequired {
		definition.Importance = "HIGH"
	}
	if _, isSecret := config.MaskValue(d.Key, ""); isSecret {
		definition.Type = "PASSWORD"
	}
	return definition
}

func (a pluginAPI) validateConfig(r *http.Request) (int, any, error) {
	body, err := readBody(r)
	if err != nil {
		return 0, nil, err
	}
	values, err := connectors.ParseRequest(body)
	if err != nil {
		return 0, nil, newHTTPError(http.StatusBadRequest, "%v", err)
	}
	requestedClass := r.PathValue("class")
	class := connectors.FindClass(requestedClass)
	classInConfig, hasClass := values["connector.class"]
	switch {
	case class == "":
		return 0, nil, newHTTPError(http.StatusBadRequest,
			"Failed to find any class that implements Connector and which name matches %s, "+
				"available connectors are: %s",
			requestedClass, strings.Join(connectors.ListClasses(), ", "))
	case !hasClass:
		values["connector.class"] = class
	case !config.IsClass(requestedClass, connectors.FindClass(classInConfig)):
		return 0, nil, newHTTPError(http.StatusBadRequest,
			"Included connector type %s does not match request type %s", classInConfig, requestedClass)
	}
	validation := a.worker.Validate(config.Section{Values: values, IsRemote: true}, nil)
	return http.StatusOK, validationResult{
		Name:       connectors.FindClass(values["connector.class"]),
		ErrorCount: len(validation.Errors),
		Groups:     []string{keyGroup},
		Configs:    listKeyResults(values, validation),
	}, nil
}

// listKeyResults returns a result for each key that the parser read or values has. An error that names no such key
// is assigned to the first.
func listKeyResults(values map[string]string, validation connectors.Validation) (results []keyResult) {
	definitions := slices.Clone(validation.Definitions)
	maskedValues := config.MaskValues(values)
	maskedKeys := config.MaskKeys(values)
	for index, d := range definitions {
		definitions[index].Key = cmp.Or(maskedKeys[d.Key], d.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(maskedValues)) {
		definitions = append(definitions, config.Definition{Key: key})
	}
	definitions = deduplicateDefinitions(definitions)
	indexByKey := map[string]int{}
	keyErrors := make([][]string, len(definitions))
	for index, d := range definitions {
		indexByKey[d.Key] = index
		keyErrors[index] = []string{}
	}
	for _, message := range validation.Errors {
		key, _, _ := strings.Cut(message, " ")
		index := indexByKey[key]
		keyErrors[index] = append(keyErrors[index], secret.Mask(message))
	}
	for index, d := range definitions {
		maskedValue, isSet := maskedValues[d.Key]
		definition := newKeyDefinition(d, !isSet && len(keyErrors[index]) > 0, index)
		value := keyValue{
			Name:              d.Key,
			Value:             definition.DefaultValue,
			RecommendedValues: []string{},
			Errors:            keyErrors[index],
			IsVisible:         true,
		}
		if isSet {
			value.Value = &maskedValue
		}
		results = append(results, keyResult{definition, value})
	}
	return results
}
