package userdata

import (
	"bytes"
	"io"
	"mime/quotedprintable"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// This file reads MIME as leniently as Python's email package does for cloud-init. mime/multipart gives up
// on all the parts after one whose headers are damaged.

// mailboxLine starts a mailbox's first line, which Python's email package can add.
const mailboxLine = "From "

// headers hold the first value of each name, which is in lower case.
type headers map[string]string

// cutHeaders returns the headers at the start of data, and the body. The first line that is no header
// ends them, even if it is not blank.
func cutHeaders(data []byte) (found headers, body []byte) {
	const maxHeaders = 100

	found = headers{}
	current := ""
	for range maxHeaders {
		line, rest, _ := bytes.Cut(data, []byte("\n"))
		line = bytes.TrimSuffix(line, []byte("\r"))
		name, value, hasColon := bytes.Cut(line, []byte(":"))

		switch {
		case len(line) == 0:
			return found, rest
		case hasPrefixFold(line, mailboxLine):
		case len(found) > 0 && (line[0] == ' ' || line[0] == '\t'):
			found[current] += string(line)
		case !hasColon || bytes.ContainsAny(name, ` #{"`): // a comment, JSON or a sentence
			return found, data
		default:
			current = strings.ToLower(string(name))
			if _, isRepeat := found[current]; isRepeat {
				current = ""
			}
			found[current] = string(bytes.TrimSpace(value))
		}
		data = rest
	}

	return found, data
}

// value returns the header called name without its parameters, in lower case.
func (h headers) value(name string) string {
	value, _, _ := strings.Cut(h[name], ";")

	return strings.ToLower(strings.TrimSpace(value))
}

// parameter returns one of the parameters of the header called name, quoted or not.
func (h headers) parameter(name, parameter string) string {
	for field := range strings.SplitSeq(h[name], ";") {
		key, value, _ := strings.Cut(field, "=")
		if strings.EqualFold(strings.TrimSpace(key), parameter) {
			return strings.Trim(value, "\" \t")
		}
	}

	return ""
}

// isMIME reports whether data starts with headers, one of which is Content-Type.
func isMIME(data []byte) bool {
	const headSize = 4096

	found, _ := cutHeaders(data[:min(len(data), headSize)])
	_, hasType := found["content-type"]

	return hasType
}

// readMessage parses a MIME message: its headers, and then its body.
func (p *parser) readMessage(data []byte, depth int) {
	// Only a message whose lines all end in CR is converted, since another may have a binary part.
	if !bytes.Contains(bytes.TrimSpace(data), []byte("\n")) {
		data = textfile.Newlines(data)
	}
	header, body := cutHeaders(data)

	// A multipart counts its own level.
	if !strings.HasPrefix(header.value("content-type"), "multipart/") {
		depth++
	}

	p.readEntity(header, body, depth)
}

// readEntity parses the body of a message, or of one part of a multipart.
func (p *parser) readEntity(header headers, encoded []byte, depth int) {
	body, err := decodeTransfer(header.value("content-transfer-encoding"), encoded)
	if err != nil {
		p.warn("a MIME part does not match its transfer encoding")

		return
	}

	mediaType := header.value("content-type")

	switch {
	case header.parameter("content-disposition", "filename") == initDataName:
		p.InitData = body
	case strings.HasPrefix(mediaType, "multipart/"):
		p.readMultipart(body, header.parameter("content-type", "boundary"), depth+1)
	default:
		p.readPart(body, mediaType, depth)
	}
}

func decodeTransfer(encoding string, body []byte) ([]byte, error) {
	switch encoding {
	case "base64":
		return certfile.DecodeBase64(body)
	case "quoted-printable":
		return io.ReadAll(quotedprintable.NewReader(bytes.NewReader(body)))
	}

	return body, nil
}

func (p *parser) readMultipart(body []byte, boundary string, depth int) {
	if !p.descend(depth) {
		return
	}

	parts, isClosed := splitMultipart(body, boundary)
	for _, part := range parts {
		if !p.spend(visitCost) {
			return
		}

		header, data := cutHeaders(part)
		p.readEntity(header, data, depth)
	}

	// A last part with no closing boundary is common in user_data written by hand, so it has been read.
	if !isClosed {
		p.warn("a MIME multipart is cut short or damaged")
	}
}

func splitMultipart(body []byte, boundary string) (parts [][]byte, isClosed bool) {
	delimiter := []byte("--" + boundary)
	start := -1
	lineEnd := "\n"

	offset := 0
	for line := range bytes.Lines(body) {
		offset += len(line)
		rest, isDelimiter := bytes.CutPrefix(line, delimiter)
		rest = bytes.TrimSpace(rest)
		isLast := string(rest) == "--"
		if !isDelimiter || len(rest) > 0 && !isLast {
			continue
		}

		// The line end before a delimiter belongs to it.
		if start >= 0 {
			parts = append(parts, bytes.TrimSuffix(body[start:offset-len(line)], []byte(lineEnd)))
		}
		if isLast {
			return parts, true
		}

		start = offset
		if bytes.HasSuffix(line, []byte("\r\n")) {
			lineEnd = "\r\n"
		}
	}

	if start >= 0 {
		parts = append(parts, body[start:])
	}

	return parts, false
}
