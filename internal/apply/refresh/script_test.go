package refresh

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAPhaseScriptsTraceIsMasked(t *testing.T) {
	r := newRig(t)
	r.Stderr = r.out
	r.Secrets = []string{"the-servers-key"}
	r.Deployments = deployment.List(testkit.JSON(t, `[{"id": "a", "options": {"secret_inputs": ["pw"]}, "inputs": [
		{"name": "pw", "value": "pässword"},
		{"name": "deploy_signal_id", "value": "https://heat.test/signal?Signature=signed"}]}]`))
	r.write("pre-configure.d/10-trace",
		"#!/bin/bash -x\nfalse pässword 'https://heat.test/signal?Signature=signed' the-servers-key\n")

	failure := r.run("+ false $'***' '***' ***")

	testkit.Equal(t, "for Heat", failure.Stderr, "+ false $'***' '***' ***\n")
}

func TestPhaseScriptsAndTheirEnvironmentMayComeFromWindows(t *testing.T) {
	r := newRig(t)
	r.write("environment.d/10-v", "\ufeffexport V=1\r\n")
	r.write("pre-configure.d/10-a", "\ufeff#!/bin/sh -e\r\necho \"${0##*/}<$V>\"\r\nfalse\r\necho went on\r\n")

	testkit.Equal(t, "status", r.run("10-a<1>").Status, 1)
}
