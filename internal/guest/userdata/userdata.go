// Package userdata unwraps a server's user_data and vendor data into what they declare. It runs and
// follows nothing in them, and its errors quote none of the data.
package userdata

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// MaxSize limits user_data as it arrives, and all that is unpacked from it.
	MaxSize = 16 << 20
	// MaxDepth limits how deeply parts and encodings may nest.
	MaxDepth = 16

	maxWarnings = 20
	// initDataName is the name of the part or file in which Heat puts the boot metadata.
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

	// vendorRules holds what it says about vendor data, by the key that says it.
	vendorRules map[string]vendorRule
}

// A File is a file that user_data would write.
type File struct {
	Path string
	Data []byte
}

// File returns what would be written at path, or nil.
func (c *Content) File(path string) []byte {
	for _, file := range c.Files {
		if file.Path == path {
			return file.Data
		}
	}

	return nil
}

// Parse unwraps raw. A part that is damaged becomes a warning; only passing a limit is an error.
func Parse(raw []byte) (*Content, error) {
	return parse(rawCopy{data: raw})
}

func parse(raw rawCopy) (*Content, error) {
	if len(raw.data) > MaxSize {
		return nil, textfile.TooLarge(MaxSize)
	}

	parts, err := raw.form.partsOf(raw.data)
	if err != nil {
		return nil, err
	}

	p := &parser{budget: MaxSize, fileIndex: map[string]int{}, excluded: raw.excluded}
	p.vendorRules = map[string]vendorRule{}
	for _, part := range parts {
		p.readPart(part, "", 0)
	}
	if p.refusal != nil {
		return nil, p.refusal
	}

	// In an Ignition config, the boot metadata is a file and not a part.
	for _, file := range p.Files {
		if p.InitData == nil && path.Base(file.Path) == initDataName {
			p.InitData = file.Data
		}
	}

	return &p.Content, nil
}

// A parser gathers the Content of all the parts, and holds them to the limits together.
type parser struct {
	Content
	fileIndex map[string]int // into Files, by path
	excluded  []string       // the media types of the parts to leave out
	templates int            // how many templates the current part is in
	budget    int64          // bytes that unpacking may still produce
	refusal   error          // the first limit that was passed
}

func (p *parser) warn(format string, args ...any) {
	if len(p.Warnings) < maxWarnings {
		p.Warnings = append(p.Warnings, fmt.Errorf(format, args...))
	}
}

// spend accounts for size unpacked bytes, and reports whether parsing may go on.
func (p *parser) spend(size int) bool {
	p.budget -= int64(size)
	if p.budget < 0 && p.refusal == nil {
		p.refusal = fmt.Errorf("unpacked, it is %w", textfile.TooLarge(MaxSize))
	}

	return p.refusal == nil
}

// descend reports whether parsing may go on at depth.
func (p *parser) descend(depth int) bool {
	if depth > MaxDepth && p.refusal == nil {
		p.refusal = problem.New(problem.TooLarge, "its parts nest deeper than the limit of %d", MaxDepth)
	}

	return p.refusal == nil
}

// addFile records that file would be written, or with appending that its data would be added.
func (p *parser) addFile(file File, appending bool) {
	name := path.Join("/", file.Path)

	i, known := p.fileIndex[name]
	switch {
	case !known:
		p.fileIndex[name] = len(p.Files)
		p.Files = append(p.Files, File{Path: name, Data: bytes.Clone(file.Data)})
	case appending:
		p.Files[i].Data = append(p.Files[i].Data, file.Data...)
	default:
		p.Files[i].Data = bytes.Clone(file.Data)
	}
}

func isGzip(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0x1f, 0x8b})
}

// gunzip unpacks every gzip member at the start of data. What follows them, such as a line end
// that a MIME writer added, is ignored.
func (p *parser) gunzip(data []byte, what string) ([]byte, bool) {
	in := bytes.NewBuffer(data)

	var out bytes.Buffer
	var member gzip.Reader
	for {
		var size int64
		err := member.Reset(in)
		if err == nil {
			member.Multistream(false)
			size, err = out.ReadFrom(io.LimitReader(&member, p.budget+1))
		}
		if err != nil {
			p.warn("%s is damaged: %v", what, err)
		}

		// The output of a damaged member counts against the size limit too.
		if !p.spend(int(size)) || err != nil {
			return nil, false
		}
		if !isGzip(in.Bytes()) {
			return out.Bytes(), true
		}
	}
}
