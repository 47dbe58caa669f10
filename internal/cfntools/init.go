package cfntools

import (
	"cmp"
	"context"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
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

func (r InitRequest) isUnrecorded() bool { return r.File != "" || r.DryRun != nil }

// Init applies a resource's AWS::CloudFormation::Init.
func (t *Tools) Init(ctx context.Context, request InitRequest) error {
	// The Python program prints nothing, so scripts do not expect a closed pipe to kill cfn-init.
	restore := process.SurviveClosedPipes()
	defer restore()

	if !request.isUnrecorded() {
		t.logAs(InitName)
	}

	// The lock comes before the metadata, so that the run that ends last has the newest.
	if request.DryRun == nil {
		unlock, err := t.lockInit(ctx)
		if err != nil {
			return t.logged(err)
		}
		defer unlock()
	}

	if request.isUnrecorded() {
		_, err := t.applyBlock(ctx, request)

		return t.logged(err)
	}

	endRecord := t.beginRecord(request.Resource)
	summary, err := t.applyBlock(ctx, request)
	endRecord(summary, err)

	return t.logged(err)
}

func (t *Tools) applyBlock(ctx context.Context, request InitRequest) (cfninit.Summary, error) {
	request.Resource = cmp.Or(request.Resource, t.resourceOfHook(request))
	metadata, err := t.metadataFor(ctx, request)
	if err != nil {
		return cfninit.Summary{}, err
	}

	machine := t.newMachine()
	machine.Authentication = metadata.Get(cfninit.AuthenticationKey)
	machine.Strict = request.Strict
	machine.DryRun = request.DryRun
	if request.DryRun == nil {
		machine.Env = t.withTrust(ctx, machine.Env)
	}

	summary, err := machine.Run(ctx, metadata.Get(cfninit.Key), request.Sets)
	if summary.Finished && !request.isUnrecorded() {
		t.warnIfUncached(t.setUpSnapshot(request.Resource, metadata))
	}
	if err == nil && request.DryRun == nil {
		t.Log.Info("done")
	}

	return summary, err
}

// setUpSnapshot replaces a cache that was inherited from a snapshot with this instance's metadata.
func (t *Tools) setUpSnapshot(resource string, metadata jsondoc.Value) error {
	if !t.history().IsCFNCacheForeign() {
		return nil
	}
	if err := t.recordInheritedKey(metadata); err != nil {
		return err
	}
	if err := t.replaceInheritedCache(resource, metadata); err != nil {
		return err
	}

	return cmp.Or(t.store.NoteApplied(resource, metadata), t.save(resource, metadata))
}

// resourceOfHook handles a hook's action that calls cfn-init with no resource. If the server's own resource is unknown
// and cfn-hup watches just one, it records that resource as the server's own and returns its name.
func (t *Tools) resourceOfHook(request InitRequest) string {
	watched := t.Env.Get(watchedVariable)
	if watched == "" || request.Resource != "" || request.isUnrecorded() || t.store.Own() != "" {
		return ""
	}
	if metadata, _, _ := t.store.Last(watched); !metadata.Get(cfninit.Key).IsSet() {
		return ""
	}

	t.Log.Info(fmt.Sprintf("the resource %q, which cfn-hup watches, is taken for this server's own", watched))
	t.warnIfUncached(t.store.SetOwn(watched))

	return watched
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

	t.saveKeys(origin)
	t.warnIfUncached(cmp.Or(t.store.NoteApplied(request.Resource, metadata), t.save(request.Resource, metadata)))

	return metadata, nil
}
