package main

import (
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAPhaseScriptsTraceHasNoCredential(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "true"))
	s.Write("phases/pre-configure.d/10-trace",
		"#!/bin/bash -x\n: \"$(cat ${OS_CONFIG_FILES//:/ })\" '"+testkit.Secret+"'\n")

	log := s.Run(0, "collect", "--once", "-c", "os-collect-config refresh").Stderr

	testkit.Contains(t, log, "deploy_signal_id", "***")
	testkit.Lacks(t, log, "Signature=", testkit.Secret)
}

func TestACAThatAScriptInstallsReachesItAndTheNext(t *testing.T) {
	const hasIt = `grep -qF "$(sed -n 3p $HOME/new.pem)" "$REQUESTS_CA_BUNDLE"`

	s := newSite(t)
	s.Env = append(s.Env, "SSL_CERT_FILE="+s.Write("system/all.pem", testkit.Issue(t, pki.CA("System"), nil).PEM()))
	s.Write("new.pem", testkit.Issue(t, pki.CA("New"), nil).PEM())
	s.list(
		s.config("a", "first", 1, `cat $HOME/new.pem >>$SSL_CERT_FILE; for _ in $(seq 1000); do `+
			hasIt+` && exit; sleep 0.01; done; false`),
		s.config("b", "next", 1, hasIt),
	)

	s.Run(0, "collect", "--once")

	testkit.Equal(t, "signals", s.heard(), "first=0 next=0")
	for name, want := range map[string]os.FileMode{"cache-trust": 0o755, "cache-trust/ca-bundle.pem": 0o644} {
		info, err := os.Stat(s.Path(name))
		testkit.Check(t, err)
		testkit.Equal(t, "mode of "+name, info.Mode().Perm(), want)
	}
}
