package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxDataFile is the size of the largest file that the agent's cache may hold.
const maxDataFile = 1 << 31

// Data returns the metadata files, merged into one object. It returns an absent value if there are none.
func Data(opts Options) (jsondoc.Value, error) {
	paths, err := filesOf(opts)
	if err != nil {
		return jsondoc.Value{}, err
	}

	var layers []jsondoc.Value
	var foreign error
	for _, path := range opts.Fallbacks {
		layer, err := readFallback(opts, path)

		switch {
		case problem.CodeOf(err) == problem.OtherInstance:
			foreign = err
		case err != nil:
			return jsondoc.Value{}, err
		case layer.Kind() == jsondoc.Object:
			layers = append(layers, layer)
		}
	}

	for _, path := range paths {
		layer, err := readMetadata(opts, path)
		if textfile.IsAbsent(err) {
			err = problem.New(problem.NotFound, "the metadata file %s does not exist", path).
				WithFix("correct its name, or give a file that may be missing with --fallback-metadata")
		}
		if err != nil {
			return jsondoc.Value{}, err
		}

		if layer.Kind() == jsondoc.Object {
			layers = append(layers, layer)
		}
	}

	if len(layers) == 0 {
		return jsondoc.Value{}, foreign
	}

	return merge(layers), nil
}

// filesOf returns the files that are merged over the fallbacks.
func filesOf(opts Options) ([]string, error) {
	files := opts.Files
	for _, list := range opts.Lists {
		if len(files) > 0 {
			break
		}

		listed, err := readList(list)
		if err != nil {
			return nil, err
		}
		files = listed
	}

	return slices.DeleteFunc(slices.Clone(files), func(path string) bool { return path == "" }), nil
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

// errEmptied is about a file that a power cut has left with no bytes, or only zeros.
var errEmptied = errors.New("it is empty")

// readFallback returns an absent value for a file that is missing, emptied, or only root's.
func readFallback(opts Options, path string) (jsondoc.Value, error) {
	value, err := readMetadata(opts, path)
	if errors.Is(err, errEmptied) || errors.Is(err, fs.ErrPermission) {
		opts.logger().Debug("left out: " + err.Error())

		return jsondoc.Value{}, nil
	}
	if textfile.IsAbsent(err) {
		return jsondoc.Value{}, nil
	}

	return value, err
}

func readMetadata(opts Options, path string) (jsondoc.Value, error) {
	value, err := readJSON(path)
	if err != nil || opts.CheckOwner == nil {
		return value, err
	}

	return value, opts.CheckOwner(path, value)
}

func readJSON(path string) (jsondoc.Value, error) {
	text, err := textfile.Read(path, maxDataFile)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if len(bytes.TrimLeft(text, "\x00")) == 0 {
		return jsondoc.Value{}, fmt.Errorf("%s: %w", path, errEmptied)
	}

	value, err := jsondoc.Take(textfile.Decode(text))
	if err != nil {
		return jsondoc.Value{}, fmt.Errorf("%s: %w", path, err)
	}

	return value, nil
}

func readList(path string) ([]string, error) {
	list, err := readJSON(path)
	if textfile.IsAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if list.Kind() != jsondoc.Array {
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
