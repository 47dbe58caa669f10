package logging

import (
	"strconv"
	"time"
)

// strftime formats t with the directives that log formats use. Any other stays as it is.
func strftime(format string, t time.Time) string {
	layouts := map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%d": "02", "%e": "_2", "%j": "002",
		"%b": "Jan", "%B": "January", "%a": "Mon", "%A": "Monday",
		"%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM", "%z": "-0700", "%Z": "MST",
		"%F": time.DateOnly, "%D": "01/02/06", "%x": "01/02/06",
		"%T": time.TimeOnly, "%X": time.TimeOnly, "%c": time.ANSIC,
		"%%": "%",
	}

	var out []byte
	for format != "" {
		directive := format[:min(2, len(format))]
		layout, isKnown := layouts[directive]

		switch {
		case isKnown:
			out = t.AppendFormat(out, layout)
			format = format[2:]
		case directive == "%s":
			out = strconv.AppendInt(out, t.Unix(), 10)
			format = format[2:]
		default:
			out = append(out, format[0])
			format = format[1:]
		}
	}

	return string(out)
}
