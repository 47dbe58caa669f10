// Package userdata unwraps a server's user_data into what it declares. It runs and fetches nothing,
// and its errors quote none of the data.
package userdata

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

const (
	// MaxSize limits user_data as it arrives, and all that is unpacked from it.
	MaxSize = 16 << 20
	// MaxDepth limits how deeply parts and encodings may nest.
	MaxDepth = 16

	initDataName = "cfn-init-data"
)

// Content is what user_data holds.
type Content struct {
	// Trusted holds the certificates that are declared as trust, each still in its file's form.
	Trusted [][]byte
	// Files holds what would be written to disk.
	Files []File
	// Scripts holds scripts, and the commands of a cloud-config as one script.
	Scripts [][]byte
	// Bare holds the parts that are nothing but PEM or DER.
	Bare [][]byte
	// Other holds every other part.
	Other [][]byte
	// InitData is Heat's boot metadata, or nil.
	InitData []byte
	// Warnings describes the parts that could not be used.
	Warnings []error
}

// A File is a file that user_data would write.
type File struct {
	Path string
	Data []byte
}

// File returns what would be written at path, or nil.
func (c *Content) File(path string) []byte {
	for _, f := range c.Files {
		if f.Path == path {
			return f.Data
		}
	}
	return nil
}

// Parse unwraps raw. A part that is damaged becomes a warning; only passing a limit is an error.
func Parse(raw []byte) (*Content, error) {
	p := &parser{budget: MaxSize, fileIndex: map[string]int{}}
	if len(raw) > MaxSize {
		return nil, textfile.TooLarge(MaxSize)
	}
	p.part(raw, "", 0)
	if p.refusal != nil {
		return nil, p.refusal
	}
	for _, f := range p.Files {
		if p.InitData == nil && path.Base(f.Path) == initDataName {
			p.InitData = f.Data
		}
	}
	return &p.Content, nil
}

type parser struct {
	Content
	fileIndex map[string]int
	budget    int64 // bytes that unpacking may still produce
	refusal   error
}

func (p *parser) warn(format string, args ...any) {
	const most = 20
	if len(p.Warnings) < most {
		p.Warnings = append(p.Warnings, fmt.Errorf(format, args...))
	}
}

// spend accounts for size unpacked bytes, and reports whether parsing may go on.
func (p *parser) spend(size int) bool {
	if p.budget -= int64(size); p.budget < 0 && p.refusal == nil {
		p.refusal = fmt.Errorf("unpacked, it is %w", textfile.TooLarge(MaxSize))
	}
	return p.refusal == nil
}

// within reports whether parsing may go on at depth.
func (p *parser) within(depth int) bool {
	if depth > MaxDepth && p.refusal == nil {
		p.refusal = problem.New(problem.TooLarge, "its parts nest deeper than the limit of %d", MaxDepth)
	}
	return p.refusal == nil
}

// part takes in one part. Its contents decide its kind, since Heat labels most parts text/plain;
// mediaType only covers a part that lacks the usual first line.
func (p *parser) part(data []byte, mediaType string, depth int) {
	if !p.within(depth) {
		return
	}
	if isGzip(data) {
		if unpacked, ok := p.gunzip(data, "a gzip part"); ok {
			p.part(unpacked, mediaType, depth+1)
		}
		return
	}
	text := textfile.Decode(data)
	start := bytes.TrimLeft(text, " \t\r\n")
	if hasPrefixFold(start, "## template:") {
		_, start, _ = bytes.Cut(start, []byte("\n"))
		start = bytes.TrimLeft(start, " \t\r\n")
	}
	switch {
	case len(start) == 0:
	case isMIME(start):
		p.message(start, depth)
	case hasPrefixFold(start, "#cloud-config-archive"):
		p.archive(start, depth)
	case hasPrefixFold(start, "#cloud-config"):
		p.cloudConfig(start)
	case hasPrefixFold(start, "#!"), hasPrefixFold(start, "#cloud-boothook"):
		p.Scripts = append(p.Scripts, start)
	case hasPrefixFold(start, "#include"):
		p.warn("an #include part is not fetched")
	case (start[0] == '{' || start[0] == '/') && p.ignition(start, depth):
	case hasPrefixFold(start, "```"):
		p.warn("a part starts with a Markdown code fence, so cloud-init ignores it too")
		p.Other = append(p.Other, text)
	default:
		p.unmarked(data, text, mediaType, depth)
	}
}

// unmarked takes in a part that does not say what it is.
func (p *parser) unmarked(data, text []byte, mediaType string, depth int) {
	if err := textfile.CheckMark(data); err != nil {
		p.warn("a part is skipped: %w", err)
		return
	}
	if decoded, err := certfile.DecodeBase64(text); err == nil && len(decoded) >= 16 {
		p.part(decoded, mediaType, depth+1)
		return
	}
	switch {
	case mediaType == "text/cloud-config" || hasCloudConfigLine(text):
		p.cloudConfig(text)
	case strings.HasPrefix(mediaType, "text/x-shellscript") || mediaType == "text/cloud-boothook":
		p.Scripts = append(p.Scripts, text)
	case data[0] == 0x30 || isBarePEM(text):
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
			break
		}
	}
	return false
}

// isBarePEM tells a PEM file, perhaps with openssl's description above, from a workload's YAML or
// JSON that embeds one: only in the former does a block start its line.
func isBarePEM(text []byte) bool {
	return hasPrefixFold(bytes.TrimSpace(text), "-----BEGIN ") || bytes.Contains(text, []byte("\n-----BEGIN "))
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// gunzip unpacks every gzip member at the start of data. What follows them, such as a line end
// that a MIME writer added, is ignored.
func (p *parser) gunzip(data []byte, what string) ([]byte, bool) {
	var out bytes.Buffer
	var r gzip.Reader
	for in := bytes.NewBuffer(data); ; {
		var size int64
		err := r.Reset(in)
		if err == nil {
			r.Multistream(false)
			size, err = out.ReadFrom(io.LimitReader(&r, p.budget+1))
		}
		if err != nil {
			p.warn("%s is damaged: %v", what, err)
		}
		if ok := p.spend(int(size)) && err == nil; !ok || !isGzip(in.Bytes()) {
			return out.Bytes(), ok
		}
	}
}

func (p *parser) addFile(name string, data []byte, appending bool) {
	name = path.Join("/", name)
	i, known := p.fileIndex[name]
	switch {
	case !known:
		p.fileIndex[name] = len(p.Files)
		p.Files = append(p.Files, File{name, bytes.Clone(data)})
	case appending:
		p.Files[i].Data = append(p.Files[i].Data, data...)
	default:
		p.Files[i].Data = bytes.Clone(data)
	}
}

func hasPrefixFold(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && bytes.EqualFold(data[:len(prefix)], []byte(prefix))
}
