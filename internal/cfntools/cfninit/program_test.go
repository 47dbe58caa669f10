package cfninit

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAFailedCommandsMessageHasNoSecret(t *testing.T) {
	for _, args := range [][]string{
		{"/bin/bash", "-c", "mysql -pzzzz(zzzz db"},
		child.Shell("true -pzzzz&zzzz"),
		child.Shell("#!/bin/bash -x\nfalse \"$key\""),
	} {
		result, err := Program{Args: args, Env: process.Env{"key=zzäzz"}}.Run(t.Context())
		testkit.Check(t, err)

		message := result.Err("the command", []string{"zzäzz"}).Error()
		testkit.Contains(t, message, "***")
		testkit.Lacks(t, message, "zz")
	}
}

func TestACommandWithItsOwnVariablesGetsTheCAs(t *testing.T) {
	r := newRig(t)
	r.Env = cabundle.Name(r.Env, "/ours.pem", true)

	r.apply(`{"commands": {"a": {"env": {"CURL_CA_BUNDLE": "/its.pem"},
		"command": "echo $REQUESTS_CA_BUNDLE $CURL_CA_BUNDLE $HOME > @/seen"}}}`)

	testkit.Equal(t, "variables", r.read("seen"), "/ours.pem /its.pem\n")
}
