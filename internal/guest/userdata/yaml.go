package userdata

import (
	"bytes"
	"cmp"
	"iter"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

const (
	// maxYAMLItems bounds the parser's memory, which is some hundred bytes for each item. It is
	// checked by counting the characters that can start one.
	maxYAMLItems = 200_000
	// visitCost is charged against the size limit for each node visited, so that aliases that
	// multiply small nodes are refused too.
	visitCost = 16
)

// parseYAML returns the top node, or nil. Aliases stay references, and are paid for when followed.
// The methods below take nil as a node that holds nothing.
func (p *parser) parseYAML(text []byte) *yaml.Node {
	if countItems(text) > maxYAMLItems {
		p.refusal = problem.New(problem.TooLarge, "a cloud-config has more items than the limit of %d", maxYAMLItems)

		return nil
	}

	// A comment in another encoding must not cost the certificates.
	valid := bytes.ToValidUTF8(text, []byte("?"))

	var document yaml.Node
	err := yaml.Unmarshal(valid, &document)
	if err != nil {
		valid = forOurParser(valid)
		err = yaml.Unmarshal(valid, &document)
	}

	if err != nil {
		// A template need not be valid YAML once its tags are blanked, which matters only if it has a certificate.
		if p.templates == 0 || bytes.Contains(text, []byte("-----BEGIN ")) {
			p.warn("cannot read a cloud-config's YAML%s%s", placeOf(err), likelyCause(text))
		}

		return nil
	}
	if len(document.Content) == 0 {
		return nil
	}

	return document.Content[0]
}

// forOurParser rewrites what cloud-init's YAML parser takes and ours does not: the halves of a character
// as JSON escapes them, as in "\ud83d\ude00", and directives.
func forOurParser(text []byte) []byte {
	text = regexp.MustCompile(`\\u[dD][89a-fA-F][[:xdigit:]]{2}`).ReplaceAllLiteral(text, []byte(`\ufffd`))

	return regexp.MustCompile(`(?m)^%[A-Z]+ `).ReplaceAll(text, []byte("#$0"))
}

func countItems(text []byte) int {
	count := 0
	for _, mark := range []string{",", ":", "- ", "-\t", "-\n", "-\r", "?", "[", "{"} {
		count += bytes.Count(text, []byte(mark))
	}

	return count
}

// placeOf returns " at line N", or "". The library's message may quote the data, so no more of it is passed on.
func placeOf(err error) string {
	line := regexp.MustCompile(` line \d+`).FindString(err.Error())
	if line == "" {
		return ""
	}

	return " at" + line
}

func likelyCause(text []byte) string {
	switch {
	case bytes.Contains(text, []byte("\n\t")):
		return "; it is indented with tabs"
	case bytes.Contains(text, []byte("\u00a0")):
		return "; it holds a no-break space"
	}

	return ""
}

// visit follows an alias, and counts the node against the size limit. It returns nil once the limit is passed.
func (p *parser) visit(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil || !p.spend(visitCost) {
		return nil
	}

	return node
}

// field returns a mapping's value for key, looking through "<<" merges. The last repeat wins.
func (p *parser) field(mapping *yaml.Node, key string) *yaml.Node {
	return p.mergedField(mapping, key, 0)
}

// mergedField is field for a mapping that is reached through depth merges. One may merge itself.
func (p *parser) mergedField(mapping *yaml.Node, key string, depth int) *yaml.Node {
	mapping = p.visit(mapping)
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	if !p.descend(depth) || !p.spend(len(mapping.Content)) {
		return nil
	}

	// Keys and values alternate.
	var found *yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		name := cmp.Or(mapping.Content[i].Alias, mapping.Content[i])
		value := mapping.Content[i+1]

		switch {
		case name.Value == key:
			found = value
		case name.Tag == "!!merge":
			for merged := range p.items(value) {
				if found == nil {
					found = p.mergedField(merged, key, depth+1)
				}
			}
		}
	}

	return found
}

// items yields a sequence's items, or a lone value as the only item.
func (p *parser) items(sequence *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		node := p.visit(sequence)
		if node == nil {
			return
		}

		children := []*yaml.Node{node}
		if node.Kind == yaml.SequenceNode {
			children = node.Content
		}

		for _, child := range children {
			item := p.visit(child)
			if item == nil || !yield(item) {
				return
			}
		}
	}
}

// scalar returns the bytes of a node that is text or binary, or nil.
func (p *parser) scalar(node *yaml.Node) []byte {
	node = p.visit(node)
	if node == nil || node.Kind != yaml.ScalarNode || node.Tag == "!!null" {
		return nil
	}
	if !p.spend(len(node.Value)) {
		return nil
	}

	if node.Tag == "!!binary" {
		decoded, _ := certfile.DecodeBase64([]byte(node.Value))

		return decoded
	}

	return []byte(node.Value)
}

func (p *parser) scalarField(mapping *yaml.Node, key string) []byte {
	return p.scalar(p.field(mapping, key))
}
