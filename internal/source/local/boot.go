package local

import (
	"log/slog"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Boot returns the heat_local collector: the boot metadata in files, merged at the top level. If
// none of them exists, it is taken from user_data, as in a guest without cloud-init.
func Boot(files []string, places userdata.Places, maxSize int64, log *slog.Logger) *Source {
	return &Source{name: "heat_local", log: log, read: func(r *reading) ([]source.Document, error) {
		var parts []jsondoc.Value
		var failures []error
		take := func(from string, value jsondoc.Value, err error) {
			if err == nil {
				err = source.WantObject(from, value)
			}
			if err == nil {
				parts = append(parts, value)
			} else if !textfile.IsAbsent(err) {
				failures = append(failures, err)
			}
		}
		r.inputs = append(r.inputs, files...)
		for _, path := range files {
			value, err := readJSON(path, maxSize)
			take(path, value, err)
		}
		if len(parts)+len(failures) == 0 {
			r.inputs = append(r.inputs, places.Paths()...)
			copies, skipped := places.Read()
			for _, err := range skipped {
				failures = append(failures, unreadable(err))
			}
			for _, c := range copies {
				if c.InitData != nil && len(parts) == 0 {
					value, err := source.ParseObject("cfn-init-data in "+c.Place, textfile.Decode(c.InitData))
					take(c.Place, value, err)
				}
			}
		}
		if len(parts) == 0 && len(failures) > 0 {
			return nil, failures[0]
		}
		for _, err := range failures {
			r.warnings = append(r.warnings, "skipped: "+problem.Describe(err))
		}
		if merged := jsondoc.Merge(parts...); merged != jsondoc.NewObject() {
			return source.One("heat_local", merged).Documents, nil
		}
		return nil, nil
	}}
}
