package cfntools

import (
	"context"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/apply/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// An InitRequest is cfn-init's command line.
type InitRequest struct {
	Origin
	// File, if it is not "", holds the metadata. Such a run is not this server's own, so it leaves no copy of the
	// metadata, no record and no log file.
	File string
	// Sets is a list of configSets, with commas.
	Sets   string
	Strict bool
	// DryRun, if not nil, is told each step, and nothing is changed.
	DryRun func(step string)
}

func (r InitRequest) leavesNoTrace() bool { return r.File != "" || r.DryRun != nil }

// Init applies a resource's AWS::CloudFormation::Init.
func (t *Tools) Init(ctx context.Context, request InitRequest) error {
	// The Python program prints nothing, so no script expects it to end with whatever reads its output.
	restore := process.SurviveClosedPipes()
	defer restore()

	if request.leavesNoTrace() {
		_, err := t.applyBlock(ctx, request)

		return t.logged(err)
	}

	t.logAs(InitName)
	record := t.beginRecord(request.Resource)
	outcome, err := t.applyBlock(ctx, request)
	t.endRecord(record, outcome, err)

	return t.logged(err)
}

func (t *Tools) applyBlock(ctx context.Context, request InitRequest) (cfninit.Outcome, error) {
	metadata, err := t.metadataFor(ctx, request)
	if err != nil {
		return cfninit.Outcome{}, err
	}

	runner := t.runner()
	runner.Strict = request.Strict
	runner.DryRun = request.DryRun
	if request.DryRun == nil {
		runner.Env = t.withTrust(ctx, runner.Env)
	}

	outcome, err := runner.Run(ctx, metadata.Get(cfninit.Key), request.Sets)
	if err == nil && !request.leavesNoTrace() {
		err = t.takeOver(request.Resource, metadata)
	}

	switch {
	case err != nil || request.DryRun != nil:
	case len(outcome.Tolerated) > 0:
		t.Log.Warn(fmt.Sprintf("done, but %d of the steps failed; --strict would make that a failure",
			len(outcome.Tolerated)))
	default:
		t.Log.Info("done")
	}

	return outcome, err
}

func (t *Tools) metadataFor(ctx context.Context, request InitRequest) (jsondoc.Value, error) {
	if request.File != "" {
		return t.store.Read(request.File)
	}

	origin, err := t.withKeys(request.Origin)
	if err != nil {
		return jsondoc.Value{}, err
	}

	metadata, err := t.retrieve(ctx, origin)
	if err != nil || request.DryRun != nil {
		return metadata, err
	}
	t.keepKeys(origin)

	return metadata, t.save(request.Resource, metadata)
}
