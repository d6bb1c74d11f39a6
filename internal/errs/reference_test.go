package errs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "regenerate docs/errors.md")

const referenceIntro = `# Errors

Generated from the definitions in the code, by ` + "`go test ./internal/errs -run Reference -update`" + `.

A fatal error stops its connector. Its message has a code in square brackets, which is stable across releases.
Every other error is retried.
`

var defineCall = regexp.MustCompile(`define\(\s*"([A-Z][A-Z0-9_]*)"`)

// readCodes returns the codes that the Go file at path defines, sorted.
func readCodes(t *testing.T, path string) []Code {
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var codes []Code
	for _, match := range defineCall.FindAllSubmatch(source, -1) {
		codes = append(codes, Code(match[1]))
	}
	slices.Sort(codes)
	return codes
}

func TestReferencePage_IsCurrent(t *testing.T) {
	paths, err := filepath.Glob("codes_*.go")
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	page.WriteString(referenceIntro)
	escapeCell := strings.NewReplacer("|", `\|`).Replace
	codeCount := 0
	for _, path := range paths {
		area := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(path, "codes_"), ".go"), "_", " ")
		fmt.Fprintf(&page, "\n## %s\n\n| Code | Cause | Remedy |\n|---|---|---|\n", strings.ToUpper(area[:1])+area[1:])
		for _, code := range readCodes(t, path) {
			entry := definitions[code]
			if entry.cause == "" || entry.remedy == "" {
				t.Errorf("code %s has no cause or no remedy", code)
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", code, escapeCell(entry.cause), escapeCell(entry.remedy))
			codeCount++
		}
	}
	if codeCount != len(definitions) {
		t.Errorf("codes_*.go hold %d codes in UPPER_SNAKE_CASE, expected all %d", codeCount, len(definitions))
	}

	const pagePath = "../../docs/errors.md"
	if *update {
		if err := os.WriteFile(pagePath, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(pagePath); err != nil || string(stored) != page.String() {
		t.Errorf("%s is out of date (%v): run this test with -update", pagePath, err)
	}
}
