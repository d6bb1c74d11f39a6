package javaregexp

import (
	"strings"
	"testing"
)

func rewrite(pattern, replacement, text string) (string, error) {
	p, err := Compile(pattern)
	if err != nil {
		return "", err
	}
	r, err := p.CompileReplacement(replacement)
	if err != nil {
		return "", err
	}
	result, _, err := r.Apply(text)
	return result, err
}

func TestRewrite_MatchesJava(t *testing.T) {
	for _, c := range [][4]string{
		{`(.*)\.(.*)`, `$2_x`, "a.b", "b_x"},
		{`b`, `x`, "abc", "abc"},
		{`a++a`, `x`, "aa", "aa"},
		{`(a++)b`, `$1`, "aab", "aa"},
		{`a|ab`, `x`, "ab", "xb"},
		{`(?<first>a)(b)`, `$1$2${first}`, "ab", "aba"},
		{`(?<c>.)\k<c>(.)`, `$2`, "aab", "b"},
		{`(a)`, `$10\$`, "a", "a0$"},
		{`(a)?(?!x)(?<=^)b`, `[$1]`, "b", "[]"},
		{`\Qa.b-\E(\p{Alpha}[\p{Digit}(]+)\P{Lower}`, `$1`, "a.b-c1(Z", "c1("},
		{`\w+`, `x`, "größe", "größe"},
		{`(?i)GR(..)E`, `$1`, "größe", "öß"},
	} {
		if actual, err := rewrite(c[0], c[1], c[2]); actual != c[3] || err != nil {
			t.Errorf("%q: got %q, %v", c, actual, err)
		}
	}
}

func TestCompile_ReportsSyntaxErrors(t *testing.T) {
	for _, c := range [][3]string{
		{`(a`, ``, "missing closing )"},
		{`a**`, ``, "repetition"},
		{`a)(b`, ``, "unexpected )"},
		{`[a-z&&[^b]]`, ``, "inside another"},
		{`(a)`, `$2`, "no group 2"}, {`(a)`, `${topic}`, "no group named topic"}, {`a`, `x$`, "followed by no group"},
	} {
		if _, err := rewrite(c[0], c[1], "a"); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(`(?<a>\Qx\E)[\p{Alpha}]\k<a>`, `$1${a}\$`, "xbx")
	f.Fuzz(func(t *testing.T, pattern, replacement, text string) {
		if actual, err := rewrite(`\Q`+strings.ReplaceAll(text, `\`, "")+`\E`, "$0", text); err == nil &&
			actual != string([]rune(text)) && actual != text {
			t.Errorf("quoting %q returned %q", text, actual)
		}
		_, _ = rewrite(pattern, replacement, text[:min(len(text), 12)])
	})
}
