package certfile

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A Block is one PEM block.
type Block struct {
	Type  string
	Bytes []byte
	// Line is where the block begins.
	Line int
	// Encrypted marks a key that needs a passphrase.
	Encrypted bool
	// Err says why Bytes could not be decoded.
	Err error
}

// Blocks finds the PEM blocks in data. Unlike encoding/pem it reads blocks that are indented,
// glued together, in UTF-16, or folded onto one line by YAML or a shell, and it reports a damaged
// block instead of passing over it.
func Blocks(data []byte) []Block {
	pieces := bytes.Split(textfile.Decode(data), []byte("-----BEGIN "))

	var blocks []Block
	line := 1
	for i := 1; i < len(pieces); i++ {
		line += bytes.Count(pieces[i-1], []byte("\n"))

		if block, ok := parseBlock(pieces[i], line); ok {
			blocks = append(blocks, block)
		}
	}

	return blocks
}

// parseBlock reads what follows "-----BEGIN ". It reports false if that was only a mention of the words.
func parseBlock(text []byte, line int) (Block, bool) {
	const maxLabel = 64

	label, rest, found := bytes.Cut(text, []byte("-----"))
	if !found || len(label) > maxLabel {
		return Block{}, false
	}

	body, _, closed := bytes.Cut(rest, []byte("-----END "))
	decoded, err := DecodeBase64(body)
	if !closed {
		err = errors.New("it has no END line")
	}

	// PKCS#8 says so in its label, and OpenSSL's older form in a header.
	encrypted := bytes.Contains(label, []byte("ENCRYPTED")) || bytes.Contains(body, []byte(",ENCRYPTED"))

	return Block{Type: string(label), Bytes: decoded, Line: line, Encrypted: encrypted, Err: err}, true
}

// DecodeBase64 decodes text, ignoring white space, missing padding and line ends written as \n.
func DecodeBase64(text []byte) ([]byte, error) {
	// This is the usual case, and far quicker.
	if decoded, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
		return decoded, nil
	}

	decoded, err := base64.RawStdEncoding.AppendDecode(nil, withoutFiller(text))
	if err != nil {
		return nil, errors.New("it is not valid base64")
	}

	return decoded, nil
}

// withoutFiller drops padding, and what YAML, a shell or a web page may have put into base64.
func withoutFiller(text []byte) []byte {
	const noBreakSpace = "\u00a0"

	clean := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch string(text[i:min(i+2, len(text))]) {
		case `\n`, `\r`, noBreakSpace:
			i++
		default:
			if c := text[i]; c > ' ' && c != '=' && c != '\\' {
				clean = append(clean, c)
			}
		}
	}

	return clean
}

// Encode returns certs as a PEM bundle.
func Encode(certs ...*x509.Certificate) []byte {
	var bundle []byte
	for _, cert := range certs {
		block := &pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}
		bundle = append(bundle, pem.EncodeToMemory(block)...)
	}

	return bundle
}
