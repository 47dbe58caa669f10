package jsondoc

import (
	"fmt"
	"strings"
	"testing"
)

// metadata returns about 100 KiB in the shape that Heat sends: scripts, and many small objects.
func metadata() []byte {
	script := strings.Repeat(`echo \"configuring café\" >>/var/log/step.log\n`, 20)
	input := `{"name": "deploy_action", "type": "String", "value": "CREATE", "port": 8004, "ratio": 0.5, "error": null}`

	var deployments []string
	for id := range 50 {
		inputs := strings.Repeat(input+", ", 9) + input
		deployments = append(deployments, fmt.Sprintf(`{"id": %d, "config": "%s", "inputs": [%s]}`, id, script, inputs))
	}

	return []byte(`{"deployments": [` + strings.Join(deployments, ", ") + `]}`)
}

func BenchmarkParse(b *testing.B) {
	data := metadata()
	b.SetBytes(int64(len(data)))

	for b.Loop() {
		if _, err := Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkIndented(b *testing.B) {
	value := parse(b, string(metadata()))

	for b.Loop() {
		value.Indented()
	}
}

func BenchmarkDigest(b *testing.B) {
	value := parse(b, string(metadata()))

	for b.Loop() {
		value.Digest()
	}
}
