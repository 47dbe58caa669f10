package local

import (
	"os"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

func readJSON(path string, maxSize int64) (jsondoc.Value, error) {
	if err := checkSafe(path); err != nil {
		return jsondoc.Value{}, err
	}

	data, err := textfile.Read(path, maxSize)
	if err != nil {
		return jsondoc.Value{}, unreadable(err)
	}

	value, err := jsondoc.Take(textfile.Decode(data))
	if err != nil {
		return jsondoc.Value{}, problem.New(problem.Malformed, "%s: %w", path, err)
	}

	return value, nil
}

// checkSafe refuses what would let another user feed metadata to root.
func checkSafe(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return unreadable(err)
	}

	if textfile.WorldWritable(info) {
		return problem.New(problem.Unreadable, "%s is world-writable, so any user could supply metadata", path).
			WithFix("chmod o-w %s", path)
	}

	stat, known := info.Sys().(*syscall.Stat_t)
	if known && info.IsDir() && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return problem.New(problem.Unreadable, "%s belongs to another user, who could supply metadata", path).
			WithFix("chown root %s", path)
	}

	return nil
}

func unreadable(err error) error {
	if problem.CodeOf(err) == problem.TooLarge {
		return problem.New(problem.TooLarge, "%w", err).WithFix("raise max_metadata_size if it is genuine")
	}

	return problem.New(problem.Unreadable, "cannot read: %w", err)
}
