package render

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/account"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// controlSuffix turns the name of a template into that of its control file.
const controlSuffix = ".oac"

// A control is what a control file says about the file that its template gives.
type control struct {
	allowEmpty bool
	mode       fs.FileMode
	// hasMode says that mode is set, since a file such as /etc/shadow has the mode 0.
	hasMode  bool
	uid, gid int
}

// A controlReader reads one control file.
type controlReader struct {
	control
	opts Options
	path string
}

// readControl returns the defaults if there is no file at path.
func readControl(ctx context.Context, opts Options, path string) (control, error) {
	c := control{allowEmpty: true, uid: durable.NoID, gid: durable.NoID}
	if info, err := os.Stat(path); textfile.IsAbsent(err) || (err == nil && info.IsDir()) {
		return c, nil
	}

	text, err := textfile.Read(path, maxTemplate)
	if err != nil {
		return c, err
	}

	reader := controlReader{control: c, opts: opts, path: path}
	if err := reader.parse(ctx, text); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}

	return reader.control, nil
}

func (c *controlReader) parse(ctx context.Context, text []byte) error {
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

		if err := c.set(ctx, key.Value, value); err != nil {
			return fmt.Errorf("line %d: %w", key.Line, err)
		}
	}

	return nil
}

func (c *controlReader) set(ctx context.Context, key string, value *yaml.Node) error {
	var err error
	switch key {
	case "allow_empty":
		c.allowEmpty, err = parseAllowEmpty(value)
	case "mode":
		err = c.setMode(value)
	case "owner":
		var owner account.Account
		owner, err = account.FindOwner(ctx, nameOf(value), c.opts.Env)
		c.uid = int(owner.Uid)
	case "group":
		var group account.Group
		group, err = account.FindGroup(ctx, nameOf(value), c.opts.Env)
		c.gid = group.GID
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

func (c *controlReader) setMode(value *yaml.Node) error {
	mode, ok := parseInteger(value)
	if !ok || mode < 0 || mode > int(fs.ModePerm) {
		return errors.New("mode must be a number up to 0777, with its leading 0 and without quotes")
	}

	c.mode = fs.FileMode(mode)
	c.hasMode = true

	// A number with an 8 or a 9, such as 384, cannot have been meant as octal.
	if asOctal, err := strconv.ParseInt(value.Value, 8, 0); err == nil && int(asOctal) != mode {
		c.opts.Log.Warn(fmt.Sprintf("%s: line %d: mode: %s has no leading 0, so it is decimal and means %04o. "+
			"Fix: write 0%[3]s if that is meant, or else %04[4]o", c.path, value.Line, value.Value, mode))
	}

	return nil
}

// nameOf returns a user's or group's name, or its number in decimal.
func nameOf(value *yaml.Node) string {
	if id, ok := parseInteger(value); ok {
		return strconv.Itoa(id)
	}

	return value.Value
}
