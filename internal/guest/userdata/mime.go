package userdata

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/textproto"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// isMIME reports whether data starts with headers, one of which is Content-Type.
func isMIME(data []byte) bool {
	const maxHeaders = 4096

	head := bytes.ToLower(data[:min(len(data), maxHeaders)])
	for line := range bytes.Lines(head) {
		if bytes.HasPrefix(line, []byte("content-type:")) {
			return true
		}
		if !isHeader(line) && !hasPrefixFold(line, mailboxLine) {
			return false
		}
	}

	return false
}

// mailboxLine starts a mailbox's first line, which Python's email package can add.
const mailboxLine = "From "

// isHeader tells a header from a comment, and from JSON or a sentence that has a colon.
func isHeader(line []byte) bool {
	name, _, hasColon := bytes.Cut(line, []byte(":"))

	return hasColon && !bytes.ContainsAny(name, ` #{"`)
}

// readMessage takes in a MIME message: its headers, and then its body.
func (p *parser) readMessage(data []byte, depth int) {
	if hasPrefixFold(data, mailboxLine) {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}

	source := bytes.NewReader(data)
	buffered := bufio.NewReader(source)
	header, err := textproto.NewReader(buffered).ReadMIMEHeader()
	if err != nil {
		p.warn("the MIME headers are damaged")

		return
	}

	unread := source.Len() + buffered.Buffered()
	body := data[len(data)-unread:]

	// A multipart counts its own level.
	if !strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "multipart/") {
		depth++
	}

	p.readEntity(header, body, depth)
}

// readEntity takes in the body of a message, or of one part of a multipart.
func (p *parser) readEntity(header textproto.MIMEHeader, encoded []byte, depth int) {
	body, err := decodeTransfer(header.Get("Content-Transfer-Encoding"), encoded)
	if err != nil {
		p.warn("a MIME part does not match its transfer encoding")

		return
	}

	// A header that is missing or damaged leaves the contents to decide.
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))

	switch {
	case disposition["filename"] == initDataName:
		p.InitData = body
	case strings.HasPrefix(mediaType, "multipart/"):
		p.readMultipart(body, params["boundary"], depth+1)
	default:
		p.readPart(body, mediaType, depth)
	}
}

func decodeTransfer(encoding string, body []byte) ([]byte, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "base64":
		return certfile.DecodeBase64(body)
	case "quoted-printable":
		return io.ReadAll(quotedprintable.NewReader(bytes.NewReader(body)))
	}

	return body, nil
}

func (p *parser) readMultipart(body []byte, boundary string, depth int) {
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for p.descend(depth) {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that no boundary was found
			return
		}
		if err != nil {
			p.warn("a MIME multipart is cut short or damaged")

			return
		}

		// A last part with no closing boundary is common in user_data written by hand.
		data, err := io.ReadAll(part)
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			p.readEntity(part.Header, data, depth)
		}
	}
}
