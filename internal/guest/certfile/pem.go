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
	begin, end, dashes := []byte("-----BEGIN "), []byte("-----END "), []byte("-----")
	pieces := bytes.Split(textfile.Decode(data), begin)
	var blocks []Block
	line := 1
	for i, piece := range pieces[1:] {
		line += bytes.Count(pieces[i], []byte("\n"))
		label, rest, ok := bytes.Cut(piece, dashes)
		if !ok || len(label) > 64 {
			continue
		}
		block := Block{Type: string(label), Line: line}
		body, _, closed := bytes.Cut(rest, end)
		block.Encrypted = bytes.Contains(label, []byte("ENCRYPTED")) || bytes.Contains(body, []byte(",ENCRYPTED"))
		if block.Bytes, block.Err = DecodeBase64(body); !closed {
			block.Err = errors.New("it has no END line")
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// DecodeBase64 decodes text, ignoring white space, missing padding and line ends written as \n.
func DecodeBase64(text []byte) ([]byte, error) {
	if decoded, err := base64.StdEncoding.AppendDecode(nil, text); err == nil { // the usual case, and far quicker
		return decoded, nil
	}
	clean := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (text[i+1] == 'n' || text[i+1] == 'r'):
			i++
		case c == 0xc2 && i+1 < len(text) && text[i+1] == 0xa0: // a no-break space, from a web page
			i++
		case c > ' ' && c != '=' && c != '\\':
			clean = append(clean, c)
		}
	}
	decoded, err := base64.RawStdEncoding.AppendDecode(nil, clean)
	if err != nil {
		return nil, errors.New("it is not valid base64")
	}
	return decoded, nil
}

// Encode returns certs as a PEM bundle.
func Encode(certs ...*x509.Certificate) []byte {
	var bundle []byte
	for _, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return bundle
}
