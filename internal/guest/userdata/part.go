package userdata

import (
	"bytes"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// minEncoded is the size of the smallest part that is taken to be in base64. A word or two of plain
// text is often valid base64 too.
const minEncoded = 16

// cloud-init's media types.
const (
	cloudConfigType = "text/cloud-config"
	patchType       = "text/cloud-config-jsonp"
	scriptType      = "text/x-shellscript"
	boothookType    = "text/cloud-boothook"
)

// readPart parses one part. Its contents decide its kind, since Heat labels most parts text/plain;
// mediaType only covers a part that lacks the usual first line.
func (p *parser) readPart(data []byte, mediaType string, depth int) {
	if !p.descend(depth) {
		return
	}

	if isGzip(data) {
		if unpacked, ok := p.gunzip(data, "a gzip part"); ok {
			p.readPart(unpacked, mediaType, depth+1)
		}

		return
	}

	text := textfile.Decode(data)
	body := bytes.TrimLeft(text, " \t\r\n")
	template, isTemplate := cutTemplateHeader(body)

	switch {
	case len(body) == 0:
		// An empty part declares nothing.
	case isTemplate:
		p.readTemplate(template, mediaType, depth)
	case isMIME(body):
		p.readMessage(body, depth)
	case hasPrefixFold(body, "#cloud-config-archive"), mediaType == "text/cloud-config-archive":
		p.readArchive(body, depth)
	case hasPrefixFold(body, "#cloud-config-jsonp"), mediaType == patchType:
		p.readPatch(body)
	case hasPrefixFold(body, "#cloud-config"):
		p.readCloudConfig(body)
	case hasPrefixFold(body, "#cloud-boothook"), hasPrefixFold(body, "#!") && mediaType == boothookType:
		p.addScript(body, boothookType)
	case hasPrefixFold(body, "#!"):
		p.addScript(body, scriptType)
	case hasPrefixFold(body, "#include"):
		p.warn("an #include part is not fetched")
	case hasPrefixFold(body, "```"):
		p.warn("a part starts with a Markdown code fence, so cloud-init ignores it too")
		p.Other = append(p.Other, text)
	default:
		if !p.readIgnition(body, depth) {
			p.readUnmarked(data, text, mediaType, depth)
		}
	}
}

func (p *parser) addScript(script []byte, mediaType string) {
	if !slices.Contains(p.excluded, mediaType) {
		p.Scripts = append(p.Scripts, script)
	}
}

// readUnmarked parses a part that does not say what it is. text is data, decoded.
func (p *parser) readUnmarked(data, text []byte, mediaType string, depth int) {
	if err := textfile.CheckMark(data); err != nil {
		p.warn("a part is skipped: %w", err)

		return
	}

	if decoded, err := certfile.DecodeBase64(text); err == nil && len(decoded) >= minEncoded {
		p.readPart(decoded, mediaType, depth+1)

		return
	}

	switch {
	case mediaType == cloudConfigType || hasCloudConfigLine(text):
		p.readCloudConfig(text)
	case strings.HasPrefix(mediaType, scriptType) || mediaType == boothookType:
		p.addScript(text, mediaType)
	case certfile.StartsAsDER(data) || isBarePEM(text):
		p.Bare = append(p.Bare, data)
	default:
		p.Other = append(p.Other, text)
	}
}

// hasCloudConfigLine finds the marker below a YAML document marker or other comments.
func hasCloudConfigLine(text []byte) bool {
	for line := range bytes.Lines(textfile.Newlines(text)) {
		line = bytes.TrimSpace(line)
		if hasPrefixFold(line, "#cloud-config") {
			return true
		}
		if len(line) > 0 && line[0] != '#' && string(line) != "---" {
			return false
		}
	}

	return false
}

// isBarePEM tells a PEM file, perhaps with openssl's description above, from a workload's YAML or
// JSON that embeds one: only in the former does a block start its line.
func isBarePEM(text []byte) bool {
	return hasPrefixFold(bytes.TrimSpace(text), "-----BEGIN ") || bytes.Contains(text, []byte("\n-----BEGIN "))
}

func hasPrefixFold(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && bytes.EqualFold(data[:len(prefix)], []byte(prefix))
}
