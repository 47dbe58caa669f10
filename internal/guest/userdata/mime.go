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

func isMIME(data []byte) bool {
	head := bytes.ToLower(data[:min(len(data), 4096)])
	for line := range bytes.Lines(head) {
		if bytes.HasPrefix(line, []byte("content-type:")) {
			return true
		}
		name, _, isHeader := bytes.Cut(line, []byte(":"))
		if !bytes.HasPrefix(line, []byte("from ")) && (!isHeader || bytes.ContainsAny(name, " #{\"")) {
			break
		}
	}
	return false
}

func (p *parser) message(data []byte, depth int) {
	if hasPrefixFold(data, "From ") { // a mailbox's first line, which Python's email package can add
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	source := bytes.NewReader(data)
	r := bufio.NewReader(source)
	header, err := textproto.NewReader(r).ReadMIMEHeader()
	if err != nil {
		p.warn("the MIME headers are damaged")
		return
	}
	if !strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "multipart/") {
		depth++ // a multipart counts its own level
	}
	p.entity(header, data[len(data)-source.Len()-r.Buffered():], depth)
}

func (p *parser) entity(header textproto.MIMEHeader, body []byte, depth int) {
	var err error
	switch strings.ToLower(strings.TrimSpace(header.Get("Content-Transfer-Encoding"))) {
	case "base64":
		body, err = certfile.DecodeBase64(body)
	case "quoted-printable":
		body, err = io.ReadAll(quotedprintable.NewReader(bytes.NewReader(body)))
	}
	if err != nil {
		p.warn("a MIME part does not match its transfer encoding")
		return
	}
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
	switch {
	case disposition["filename"] == initDataName:
		p.InitData = body
	case strings.HasPrefix(mediaType, "multipart/"):
		p.multipart(body, params["boundary"], depth+1)
	default:
		p.part(body, mediaType, depth)
	}
}

func (p *parser) multipart(body []byte, boundary string, depth int) {
	for r := multipart.NewReader(bytes.NewReader(body), boundary); p.within(depth); {
		part, err := r.NextRawPart()
		if err != nil {
			if err != io.EOF { //nolint:errorlint // a wrapped EOF means that no boundary was found
				p.warn("a MIME multipart is cut short or damaged")
			}
			return
		}
		// A last part with no closing boundary is common in user_data written by hand.
		data, err := io.ReadAll(part)
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			p.entity(part.Header, data, depth)
		}
	}
}
