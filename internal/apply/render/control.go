package render

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// controlSuffix turns the name of a template into that of its control file.
const controlSuffix = ".oac"

// A control is what a control file says about the file that its template gives.
type control struct {
	allowEmpty bool
	// mode is 0 if it is not set. os-apply-config takes "mode: 0" so too.
	mode     fs.FileMode
	uid, gid int
}

// readControl returns the defaults if there is no file at path.
func readControl(path string) (control, error) {
	c := control{allowEmpty: true, uid: durable.NoID, gid: durable.NoID}
	if info, err := os.Stat(path); textfile.IsAbsent(err) || (err == nil && info.IsDir()) {
		return c, nil
	}

	text, err := textfile.Read(path, maxTemplate)
	if err != nil {
		return c, err
	}

	if err := c.parse(text); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}

	return c, nil
}

func (c *control) parse(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))

	var document yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := decoder.Decode(&yaml.Node{}); !errors.Is(err, io.EOF) {
		return errors.New("it holds more than one YAML document")
	}

	top := document.Content[0]
	if top.ShortTag() == "!!null" || (top.Kind == yaml.SequenceNode && len(top.Content) == 0) {
		return nil
	}
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: it must hold lines such as \"mode: 0600\"", top.Line)
	}

	for i := 0; i < len(top.Content); i += 2 {
		key, value := top.Content[i], top.Content[i+1]
		if value.Alias != nil {
			value = value.Alias
		}

		if err := c.set(key.Value, value); err != nil {
			return fmt.Errorf("line %d: %w", key.Line, err)
		}
	}

	return nil
}

func (c *control) set(key string, value *yaml.Node) error {
	var err error
	switch key {
	case "allow_empty":
		c.allowEmpty, err = parseAllowEmpty(value)
	case "mode":
		c.mode, err = parseMode(value)
	case "owner":
		c.uid, err = findUser(value)
	case "group":
		c.gid, err = findGroup(value)
	default:
		err = fmt.Errorf("unknown key %q; the keys are allow_empty, group, mode and owner", key)
	}

	return err
}

// parseAllowEmpty takes the booleans of YAML 1.1, which Python reads.
func parseAllowEmpty(value *yaml.Node) (bool, error) {
	if value.Style == 0 {
		switch value.Value {
		case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}

	return false, errors.New("allow_empty must be true or false, without quotes")
}

// parseInteger takes the integers of YAML 1.1, in which 0600 is octal and 0o600 is text.
func parseInteger(value *yaml.Node) (number int, ok bool) {
	if value.ShortTag() != "!!int" || strings.ContainsAny(value.Value, "oO") {
		return 0, false
	}

	err := value.Decode(&number)

	return number, err == nil
}

func parseMode(value *yaml.Node) (fs.FileMode, error) {
	mode, ok := parseInteger(value)
	if !ok || mode < 0 || mode > int(fs.ModePerm) {
		return 0, errors.New("mode must be a number up to 0777, with its leading 0 and without quotes")
	}

	return fs.FileMode(mode), nil
}

func findUser(value *yaml.Node) (int, error) {
	lookup := user.Lookup
	name := value.Value
	if id, ok := parseInteger(value); ok {
		lookup = user.LookupId
		name = strconv.Itoa(id)
	}

	found, err := lookup(name)
	if err != nil {
		return 0, fmt.Errorf("the owner %q is not in /etc/passwd", name)
	}

	return strconv.Atoi(found.Uid)
}

func findGroup(value *yaml.Node) (int, error) {
	lookup := user.LookupGroup
	name := value.Value
	if id, ok := parseInteger(value); ok {
		lookup = user.LookupGroupId
		name = strconv.Itoa(id)
	}

	found, err := lookup(name)
	if err != nil {
		return 0, fmt.Errorf("the group %q is not in /etc/group", name)
	}

	return strconv.Atoi(found.Gid)
}
