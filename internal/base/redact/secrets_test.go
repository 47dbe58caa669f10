package redact

import (
	"crypto/rand"
	"encoding/json"
	"regexp"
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
		values := rapid.SliceOfN(rapid.StringMatching("[ab]{4,7}"), 1, 6).Draw(t, "secrets")
		secrets := NewSecrets(values)
		writes := rapid.SliceOf(rapid.StringMatching("[abc]{0,7}")).Draw(t, "writes")

		var out strings.Builder
		stream := secrets.Stream(&out)
		for _, write := range writes {
			_, _ = stream.Write([]byte(write))
		}
		stream.End()

		text := strings.Join(writes, "")
		want := maskSlowly(text, values)
		if whole := secrets.Mask(text); out.String() != want || whole != want {
			t.Fatalf("in pieces it gives %q and whole %q, want %q", out.String(), whole, want)
		}
	})
}

func maskSlowly(text string, secrets []string) string {
	hidden := []byte(text)
	for at := range text {
		for _, secret := range secrets {
			if strings.HasPrefix(text[at:], secret) {
				copy(hidden[at:], strings.Repeat("*", len(secret)))
			}
		}
	}

	return regexp.MustCompile(`\*+`).ReplaceAllString(string(hidden), Mask)
}

func TestALongSecretIsMaskedWholeByAnotherProcess(t *testing.T) {
	for _, length := range []int{maxPattern, maxPattern + 1, 2 * maxPattern, 1001} {
		var long strings.Builder
		for i := range length {
			long.WriteRune(rune('一' + i))
		}

		var secrets Secrets
		encoded, _ := json.Marshal(NewSecrets([]string{long.String()}))
		if err := json.Unmarshal(encoded, &secrets); err != nil {
			t.Fatal(err)
		}

		if got := secrets.Mask("<" + long.String() + ">"); got != "<***>" {
			t.Errorf("a secret of %d characters gives %q", length, got)
		}
	}
}

func BenchmarkTenMegabytesWithAThousandLineSecret(b *testing.B) {
	var secret, output strings.Builder
	for range 1000 {
		secret.WriteString(rand.Text() + "+/" + rand.Text() + "\n")
	}
	for output.Len() < 10<<20 {
		output.WriteString("Setting up " + rand.Text() + " (1.2.3) ...\n")
	}

	for b.Loop() {
		NewSecrets([]string{secret.String()}).Mask(output.String())
	}
}

func TestPrintableLines(t *testing.T) {
	const want = "a\tb\n\\x1b[2J\\rc\n"
	if got := PrintableLines("a\tb\r\n\x1b[2J\rc\n"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
