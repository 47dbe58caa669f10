package hook

import (
	"context"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// cfnInit is the built-in hook of the group cfn-init. The config is what stands under AWS::CloudFormation::Init.
// Our own cfn init applies it, in a process that a timeout can end.
type cfnInit struct{}

func (cfnInit) options() []string { return []string{"configsets", "strict"} }

func (cfnInit) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	if err := checkOutputNames(job.Deployment); err != nil {
		return jsondoc.Value{}, malformed(err.Error())
	}

	block := job.Deployment.Value.Get("config")
	if block.Kind() == jsondoc.String {
		var err error
		block, err = jsondoc.Parse([]byte(block.Text()))
		if err != nil {
			return jsondoc.Value{}, malformed("a cfn-init config must be a map, or one as JSON text: " + err.Error())
		}
	}

	self, err := process.Executable()
	if err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusCannotStart,
			"cannot find this program's own file: %v", err)
	}

	path := filepath.Join(job.WorkDir, "metadata.json")
	options := newOptionReader(job)
	argv := []string{self, "cfn", "init", "--metadata-file=" + path}
	argv = append(argv, options.flag("configsets", "--configsets")...)
	if options.boolean("strict", false) {
		argv = append(argv, "--strict")
	}
	if options.err != nil {
		return jsondoc.Value{}, options.err
	}

	metadata := jsondoc.NewObject(jsondoc.Member{Key: cfninit.Key, Value: block})
	if err := os.WriteFile(path, []byte(metadata.Compact()), fileMode); err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed, "cannot write its files: %v", err)
	}

	return tool{name: "cfn-init"}.run(ctx, job, call{argv: argv})
}
