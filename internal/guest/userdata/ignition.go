package userdata

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// readIgnition parses an Ignition config of version 2 or 3, and reports whether text was one.
func (p *parser) readIgnition(text []byte, depth int) bool {
	// One that starts with a comment is not valid, but deserves the warning.
	if text[0] != '{' && text[0] != '/' {
		return false
	}

	config, err := jsondoc.Parse(text)
	if err != nil && bytes.Contains(text, []byte(`"ignition"`)) {
		p.warn("an Ignition config is %w", err)
	}

	ignition := config.Get("ignition")
	if ignition.Kind() != jsondoc.Object {
		return false
	}

	for authority := range ignition.Get("security", "tls", "certificateAuthorities").Items() {
		if data, ok := p.decodeResource(authority); ok {
			p.Trusted = append(p.Trusted, data)
		}
	}

	for file := range config.Get("storage", "files").Items() {
		p.readIgnitionFile(file)
	}

	// Version 2 has "append" where version 3 has "merge".
	children := ignition.Get("config")
	for _, key := range []string{"merge", "append"} {
		for child := range children.Get(key).Items() {
			p.readIgnitionChild(child, depth+1)
		}
	}
	p.readIgnitionChild(children.Get("replace"), depth+1)

	return true
}

// readIgnitionChild parses a resource that is itself a config.
func (p *parser) readIgnitionChild(resource jsondoc.Value, depth int) {
	if data, ok := p.decodeResource(resource); ok {
		p.readPart(data, "", depth)
	}
}

// readIgnitionFile parses one file. Its "append" is a flag in version 2, and a list of resources in version 3.
func (p *parser) readIgnitionFile(file jsondoc.Value) {
	name := file.Get("path").Text()
	appended := file.Get("append")

	if data, ok := p.decodeResource(file.Get("contents")); ok {
		p.addFile(File{Path: name, Data: data}, appended.Text() == "true")
	}

	for resource := range appended.Items() {
		if data, ok := p.decodeResource(resource); ok {
			p.addFile(File{Path: name, Data: data}, true)
		}
	}
}

// decodeResource returns the contents of an Ignition resource whose source is a data URL (RFC 2397).
func (p *parser) decodeResource(resource jsondoc.Value) ([]byte, bool) {
	source := resource.Get("source").Text()
	if !strings.HasPrefix(source, "data:") {
		if remote, err := url.Parse(source); err == nil && remote.Host != "" {
			p.warn("the Ignition source %.200s is not fetched", redact.URL(source))
		}

		return nil, false
	}

	data, err := decodeDataURL(source)
	if err != nil {
		p.warn("an Ignition data URL is not valid base64")

		return nil, false
	}

	if resource.Get("compression").Text() == "gzip" {
		return p.gunzip(data, "a gzip file in an Ignition config")
	}

	return data, true
}

func decodeDataURL(source string) ([]byte, error) {
	kind, payload, _ := strings.Cut(source, ",")

	// Hand-made URLs often leave a percent sign unescaped.
	if unescaped, err := url.PathUnescape(payload); err == nil {
		payload = unescaped
	}

	if strings.HasSuffix(kind, ";base64") {
		return certfile.DecodeBase64([]byte(payload))
	}

	return []byte(payload), nil
}
