package userdata

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// ignition takes in an Ignition config of version 2 or 3, and reports whether text was one.
func (p *parser) ignition(text []byte, depth int) bool {
	config, err := jsondoc.Parse(text)
	if err != nil && bytes.Contains(text, []byte(`"ignition"`)) {
		p.warn("an Ignition config is %w", err)
	}
	head := config.Get("ignition")
	if head.Kind() != jsondoc.Object {
		return false
	}
	for authority := range head.Get("security", "tls", "certificateAuthorities").Items() {
		if data, ok := p.resource(authority); ok {
			p.Trusted = append(p.Trusted, data)
		}
	}
	for file := range config.Get("storage", "files").Items() {
		name, appended := file.Get("path").Text(), file.Get("append")
		if data, ok := p.resource(file.Get("contents")); ok {
			p.addFile(name, data, appended.Text() == "true")
		}
		for more := range appended.Items() {
			if data, ok := p.resource(more); ok {
				p.addFile(name, data, true)
			}
		}
	}
	nested := head.Get("config")
	for _, list := range []jsondoc.Value{nested.Get("merge"), nested.Get("append"), jsondoc.NewArray(nested.Get("replace"))} {
		for child := range list.Items() {
			if data, ok := p.resource(child); ok {
				p.part(data, "", depth+1)
			}
		}
	}
	return true
}

// resource returns the contents of an Ignition resource whose source is a data URL (RFC 2397).
func (p *parser) resource(resource jsondoc.Value) ([]byte, bool) {
	source := resource.Get("source").Text()
	if source == "" {
		return nil, false
	}
	kind, payload, _ := strings.Cut(source, ",")
	if !strings.HasPrefix(kind, "data:") {
		if u, err := url.Parse(source); err == nil && u.Host != "" {
			p.warn("the Ignition source %.200s is not fetched", redact.URL(source))
		}
		return nil, false
	}
	// Hand-made URLs often leave a percent sign unescaped.
	if unescaped, err := url.PathUnescape(payload); err == nil {
		payload = unescaped
	}
	data := []byte(payload)
	if strings.HasSuffix(kind, ";base64") {
		var err error
		if data, err = certfile.DecodeBase64(data); err != nil {
			p.warn("an Ignition data URL is not valid base64")
			return nil, false
		}
	}
	if resource.Get("compression").Text() == "gzip" {
		return p.gunzip(data, "a gzip file in an Ignition config")
	}
	return data, true
}
