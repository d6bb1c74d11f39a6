package config

import (
	"slices"
	"strings"
)

// IsClass reports whether given is the qualified or simple name of a Java class, in any letter case.
func IsClass(given, class string) bool {
	return strings.EqualFold(given, class) || strings.EqualFold(given, ShortClassName(class))
}

// ShortClassName returns a Java class name without its package.
func ShortClassName(class string) string { return class[strings.LastIndex(class, ".")+1:] }

// FindClassIndex returns the index of the first of classes that given names, or -1.
func FindClassIndex(given string, classes []string) int {
	return slices.IndexFunc(classes, func(class string) bool { return IsClass(given, class) })
}
