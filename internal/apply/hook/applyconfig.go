package hook

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// applyConfig is the built-in hook of the group apply-config. It renders the image's templates with
// all the metadata. The program is our own render, by its link at the end of PATH, unless the image
// has a Python one that works.
type applyConfig struct{}

func (applyConfig) tool() tool {
	return tool{name: "os-apply-config", variable: "HEAT_APPLY_CONFIG_CMD"}
}

func (a applyConfig) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	if err := checkOutputNames(job.Deployment); err != nil {
		return jsondoc.Value{}, malformed(err.Error())
	}

	program, err := a.tool().find(job.Env)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return a.tool().run(ctx, job, call{argv: []string{program}})
}
