package provision

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestDownloads(t *testing.T) {
	a := strings.Repeat("a", 64)
	b := strings.Repeat("b", 64)
	self := Download{Arch: "amd64", SHA256: "self"}
	short := strings.NewReplacer(a, "A", b, "B")

	for _, test := range []struct{ url, pins, want string }{
		{url: "https://h/x", want: "[{amd64 https://h/x self}]"},
		{url: "https://h/{arch}", want: "[{amd64 https://h/amd64 self}]"},
		{url: "https://h/{arch}", pins: "arm64=" + b, want: "[{amd64 https://h/amd64 self} {arm64 https://h/arm64 B}]"},
		{url: "https://h/x", pins: "arm64=" + b, want: "[{arm64 https://h/x B}]"},
		{url: "https://h/x", pins: strings.ToUpper(a), want: "[{amd64 https://h/x A} {arm64 https://h/x A}]"},
		{url: "http://h/é x?sig=a%2Fb#part", want: "[{amd64 http://h/%C3%A9%20x?sig=a%2Fb self}]"},

		{url: "https://h/x", pins: "amd64=" + a + " arm64=" + b, want: "put {arch} into the URL"},
		{url: "https://h/{arch}", pins: a + " " + b, want: "two hashes for one architecture"},
		{url: "https://h/x", pins: "x86_64=" + a, want: "choose amd64 or arm64"},
		{url: "https://h/x", pins: "abc", want: "64 hexadecimal digits"},
		{url: "/srv/secret", want: "must begin with https://"},
		{url: "https://h:secret/x", want: "not a valid URL"},
		{url: "https://h/secret\nreboot", want: "control character"},
		{url: "https://hé/secret", want: "xn--"},
	} {
		downloads, err := Downloads(test.url, strings.Fields(test.pins), self)

		if err != nil {
			testkit.Contains(t, err.Error(), test.want)
			testkit.Lacks(t, err.Error(), "secret")
		} else {
			testkit.Equal(t, test.url, short.Replace(fmt.Sprint(downloads)), test.want)
		}
	}
}
