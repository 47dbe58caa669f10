package redact

import (
	"net/url"
	"strings"
	"testing"
)

func TestURL(t *testing.T) {
	for in, want := range map[string]string{
		"https://h:1/a/b":            "https://h:1/a/b",
		"https://h/a@b?sig=x@y":      "https://h/a@b?***",
		"http://user:pw@h/a@b?sig=x": "http://***@b?***",
		"http://user:p#w?x@h:3128":   "http://***",
		"https://u:pw@/x@h/a":        "https://***@h/a",
		"https://u:12/34@h/a":        "https://***@h/a",
		"https://h:1/a?sig=x@y":      "https://***",
		"user:pw@h:3128":             "***@h:3128",
		"https://h/%zz?sig=x":        "https://h/%zz?***",
	} {
		if got := URL(in); got != want {
			t.Errorf("URL(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestText(t *testing.T) {
	for _, test := range []struct {
		text    string
		secrets []string
		want    string
	}{
		{
			text:    "why? key s3/cret, s3%2Fcret in GET /v1?Signature=abc failed",
			secrets: []string{"s3/cret", ""},
			want:    "why? key ***, *** in GET /v1?*** failed",
		},
		{text: "password", secrets: []string{"pass", "password"}, want: "***"},
		{text: "the word", secrets: []string{"the", "word"}, want: "the ***"},
	} {
		if got := Text(test.text, test.secrets...); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestPrintable(t *testing.T) {
	const want = `é a\n\x1b[2J\xff\u202e`
	if got := Printable("é a\n\x1b[2J\xff\u202e"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"abc": "abc", "abcd": "abc...", "abé": "ab..."} {
		if got := Shorten(text, 3); got != want {
			t.Errorf("Shorten(%q) = %q, want %q", text, got, want)
		}
	}
}

// A password is masked however it was typed, and so is a query.
func FuzzURL(f *testing.F) {
	f.Add("p#w?/@", "a/b")
	f.Fuzz(func(t *testing.T, password, path string) {
		if strings.Contains(password+path, "MARK") {
			return
		}

		for _, raw := range []string{
			"https://u:MARK" + password + "MARK@h/" + url.PathEscape(path),
			"https://h/" + path + "?sig=MARK",
		} {
			if shown := URL(raw); strings.Contains(shown, "MARK") {
				t.Fatalf("URL(%q) = %q", raw, shown)
			}
		}
	})
}
