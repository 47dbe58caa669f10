package textfile_test

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestDecodeFollowsTheMark(t *testing.T) {
	for data, want := range map[string]string{
		"\xef\xbb\xbfaé":           "aé",
		"\xff\xfea\x00\xe9\x00":    "aé",
		"\xfe\xff\x00a\x00\xe9":    "aé",
		"\xff\xfe\x3d\xd8\x00\xde": "😀",
		"\xef\xbb\xbfcaf\xe9":      "caf\xe9",
		"\xff\xfe":                 "",
	} {
		testkit.Equal(t, fmt.Sprintf("Decode(%q)", data), string(textfile.Decode([]byte(data))), want)
	}
}

func TestDecodeLeavesUnmarkedDataAlone(t *testing.T) {
	for name, data := range map[string]string{
		"nothing":         "",
		"UTF-8":           "éa",
		"Latin-1":         "\xe9t\xe9",
		"half a mark":     "\xff",
		"DER":             "\x30\x82\x01\x00\xff\xfe",
		"gzip":            "\x1f\x8b\x08\x00\x00\x00",
		"unmarked UTF-16": "a\x00\xe9\x00",
	} {
		testkit.Equal(t, name, string(textfile.Decode([]byte(data))), data)
	}
}

func TestCheckMark(t *testing.T) {
	for _, data := range []string{"a\x00\xe9\x00", "\x00a\x00\xe9"} {
		testkit.Contains(t, fmt.Sprint(textfile.CheckMark([]byte(data))), "save the file as UTF-8")
	}

	for _, data := range []string{"", "a\x00b", "text", "\xff\xfea\x00", "\x00\x00\x00\x00", "\x1f\x8b\x08\x00"} {
		testkit.Equal(t, fmt.Sprintf("CheckMark(%q)", data), textfile.CheckMark([]byte(data)), nil)
	}
}

func TestNewlines(t *testing.T) {
	testkit.Equal(t, "text", string(textfile.Newlines([]byte("\ra\r\nb\rc\n"))), "\na\nb\nc\n")
}
