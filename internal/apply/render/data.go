package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxDataFile is the size of the largest file that the agent's cache may hold.
const maxDataFile = 1 << 31

// Data returns the metadata files, merged into one object.
func Data(opts Options) (jsondoc.Value, error) {
	files := opts.Files
	for _, list := range opts.Lists {
		if len(files) > 0 {
			break
		}

		listed, err := readList(list)
		if err != nil {
			return jsondoc.Value{}, err
		}
		files = listed
	}

	var layers []jsondoc.Value
	for _, path := range slices.Concat(opts.Fallbacks, files) {
		layer, err := readJSON(path)
		if err != nil {
			return jsondoc.Value{}, err
		}

		if layer.Kind() == jsondoc.Object {
			layers = append(layers, layer)
		}
	}

	return merge(layers), nil
}

// TemplateData returns the part of the data that templates see.
func TemplateData(opts Options) (jsondoc.Value, error) {
	data, err := Data(opts)
	if err != nil || opts.Subhash == "" {
		return data, err
	}

	part := data.Get(strings.Split(opts.Subhash, ".")...)
	if part.Kind() != jsondoc.Object {
		return jsondoc.Value{}, fmt.Errorf("--subhash wants an object, and %s holds %s", opts.Subhash, part.Kind())
	}

	return part, nil
}

// readJSON returns an absent value if there is no such file.
func readJSON(path string) (jsondoc.Value, error) {
	text, err := textfile.Read(path, maxDataFile)
	if textfile.IsAbsent(err) {
		return jsondoc.Value{}, nil
	}
	if err != nil {
		return jsondoc.Value{}, err
	}

	value, err := jsondoc.Parse(textfile.Decode(text))
	if err != nil {
		return jsondoc.Value{}, fmt.Errorf("%s: %w", path, err)
	}

	return value, nil
}

func readList(path string) ([]string, error) {
	list, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	if list.Kind() != jsondoc.Array && list.Kind() != jsondoc.Absent {
		return nil, fmt.Errorf("%s holds %s, and must hold a list of paths", path, list.Kind())
	}

	var paths []string
	for item := range list.Items() {
		paths = append(paths, item.Text())
	}

	return paths, nil
}

// merge lays each value over those before it. Objects are merged at every depth, and anything else
// replaces what was there. A key keeps its first place.
func merge(layers []jsondoc.Value) jsondoc.Value {
	if len(layers) == 1 {
		return layers[0]
	}

	var keys []string
	stacks := map[string][]jsondoc.Value{}
	for _, layer := range layers {
		for key, value := range layer.Members() {
			stack, seen := stacks[key]
			if !seen {
				keys = append(keys, key)
			}

			if seen && (value.Kind() != jsondoc.Object || stack[0].Kind() != jsondoc.Object) {
				stack = nil
			}
			stacks[key] = append(stack, value)
		}
	}

	members := make([]jsondoc.Member, len(keys))
	for i, key := range keys {
		members[i] = jsondoc.Member{Key: key, Value: merge(stacks[key])}
	}

	return jsondoc.NewObject(members...)
}
