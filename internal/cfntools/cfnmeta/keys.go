package cfnmeta

import (
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const maxKeyFile = 64 << 10

// Keys sign requests to the cfn API.
type Keys struct {
	Access string `json:"access"`
	Secret string `json:"secret"`
}

// Complete reports whether both keys are set.
func (k Keys) Complete() bool { return k.Access != "" && k.Secret != "" }

// ReadKeys reads a credential file. Its errors quote nothing from it.
func ReadKeys(path string) (Keys, error) {
	data, err := textfile.Read(path, maxKeyFile)
	if err == nil {
		err = textfile.CheckMark(data)
	}
	if err != nil {
		return Keys{}, problem.New(problem.SettingsInvalid, "the credential file %s: %w", path, err)
	}

	var keys Keys
	for line := range strings.Lines(string(textfile.Newlines(textfile.Decode(data)))) {
		name, value, _ := strings.Cut(line, "=")

		switch strings.ToLower(strings.TrimSpace(name)) {
		case "awsaccesskeyid":
			keys.Access = unquote(strings.TrimSpace(value))
		case "awssecretkey":
			keys.Secret = unquote(strings.TrimSpace(value))
		}
	}

	if !keys.Complete() {
		return Keys{}, problem.New(problem.SettingsIncomplete, "the credential file %s lacks one of its keys", path).
			WithFix("give it the two lines AWSAccessKeyId=... and AWSSecretKey=...")
	}

	return keys, nil
}

func unquote(value string) string {
	for _, quote := range []string{`"`, "'"} {
		if len(value) > 1 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return value[1 : len(value)-1]
		}
	}

	return value
}
