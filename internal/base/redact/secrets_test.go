package redact

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func TestSecretsAreMaskedAsProgramsPrintThem(t *testing.T) {
	secrets := NewSecrets([]string{"it's a/b", "first line\r\nsecond line\n", "abc", "", "pass", "password"})

	for text, want := range map[string]string{
		"x=it's a/b;":              "x=***;",
		`+ echo 'it'\''s a/b'`:     "+ echo '***'",
		"?x=it%27s+a%2Fb":          "?x=***",
		"/it%27s%20a%2Fb":          "/***",
		"2: second line":           "2: ***",
		"password, passpass, pas":  "***, ***, pas",
		"abc is too short to mask": "abc is too short to mask",
	} {
		if got := secrets.Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestWhatACutLeavesOfASecretIsMasked(t *testing.T) {
	secrets := NewSecrets([]string{"long-secret"})

	for text, want := range map[string]string{
		"a long-sec|secret b":       "a ***|*** b",
		"a lo|et long-secret":       "a lo|et ***",
		"long-secret has no cut":    "*** has no cut",
		"|":                         "|",
		"long-secret|long-secret !": "***|*** !",
	} {
		if got := secrets.MaskCut(text, "|"); got != want {
			t.Errorf("MaskCut(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAStreamMasksAlikeHoweverItIsDivided(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secrets := NewSecrets(rapid.SliceOfN(rapid.StringMatching("[ab]{4,6}"), 1, 3).Draw(t, "secrets"))
		writes := rapid.SliceOf(rapid.StringMatching("[abc]{0,7}")).Draw(t, "writes")

		var out strings.Builder
		stream := secrets.Stream(&out)
		for _, write := range writes {
			_, _ = stream.Write([]byte(write))
		}
		stream.End()

		if whole := secrets.Mask(strings.Join(writes, "")); out.String() != whole {
			t.Fatalf("in pieces it gives %q, and whole %q", out.String(), whole)
		}
		for _, secret := range secrets {
			if strings.Contains(out.String(), secret) {
				t.Fatalf("%q is left in %q", secret, out.String())
			}
		}
	})
}

func TestPrintableLines(t *testing.T) {
	const want = "a\tb\n\\x1b[2J\\rc\n"
	if got := PrintableLines("a\tb\r\n\x1b[2J\rc\n"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
