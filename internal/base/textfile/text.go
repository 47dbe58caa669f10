package textfile

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte-order mark, and turns the text into UTF-8 if the mark says UTF-16. Data
// without a mark is returned as it is, whether or not it is text.
func Decode(data []byte) []byte {
	// The library copies what it is given, and metadata can be large. No mark starts with ASCII.
	if len(data) == 0 || data[0] < utf8.RuneSelf {
		return data
	}

	// There is no error to handle: what cannot be decoded becomes U+FFFD.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)

	return text
}

// CheckMark returns the error that says how to save the file, if data starts as UTF-16 without a
// byte-order mark does. It explains a file that a parser could make nothing of; such a file is never decoded.
func CheckMark(data []byte) error {
	if len(data) < 4 {
		return nil
	}

	littleEndian := data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0
	bigEndian := data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0
	if littleEndian || bigEndian {
		return errors.New("it looks like UTF-16 without a byte-order mark; save the file as UTF-8")
	}

	return nil
}

// Newlines turns CRLF and CR into LF.
func Newlines(data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}

	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))

	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}
