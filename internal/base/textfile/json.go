package textfile

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrDamaged is in the chain of ReadJSON's error for a file that was read, but is not the expected JSON.
var ErrDamaged = errors.New("is damaged")

// ReadJSON reads a state file. With any error it returns the zero T, never a part of the file.
func ReadJSON[T any](path string, limit int64) (T, error) {
	var value, zero T

	data, err := Read(path, limit)
	if err != nil {
		return zero, err
	}

	// The parser's errors may quote a secret.
	if json.Unmarshal(data, &value) != nil {
		return zero, fmt.Errorf("%s %w", path, ErrDamaged)
	}

	return value, nil
}
