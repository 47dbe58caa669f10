package tlspolicy_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhyAnAuthorityIsUnknown(t *testing.T) {
	root := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	other := newCA(t, "Other")
	otherMiddle := testkit.Issue(t, pki.CA("Other Middle"), other)
	notCA := testkit.Issue(t, pki.Leaf("Not a CA"), nil)

	runServerTests(t, root, map[string]serverTest{
		"intermediate not sent": {
			server: serverOf(t, middle),
			code:   problem.UnknownCA,
			says:   `the issuer "CN=Middle" is missing`,
		},
		"a chain with no root": {
			server: testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), otherMiddle), otherMiddle),
			code:   problem.UnknownCA,
			says:   `the issuer "CN=Other" is missing`,
		},
		"a root that is sent": {
			server: testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), other), other),
			code:   problem.UnknownCA,
			says:   `"CN=server", issued by "CN=Other": unknown authority: the self-signed "CN=Other" is not trusted`,
		},
		"a namesake": {server: serverOf(t, newCA(t, "Root")), code: problem.UnknownCA, says: "another key"},
		"signed by no CA": {
			server:  serverOf(t, notCA),
			anchors: notCA.PEM(),
			code:    problem.UnknownCA,
			says:    "not marked as a CA",
		},
	})
}

func TestARefusalPointsAtAWorkloadCA(t *testing.T) {
	ca := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), ca)
	opts := tlspolicy.Options{
		Loaders:  []string{"user_data"},
		UserData: userDataOf(t, "#!/bin/sh\ncat >/opt/ca.pem <<E\n"+ca.PEM()+"E\n"),
	}

	err := get(t, opts, testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), middle), middle))
	testkit.Problem(t, err, problem.UnknownCA, "would have verified it", "workload", "ca_certs", opts.UserData.Files[0])

	err = get(t, opts, serverOf(t, newCA(t, "Other")))
	testkit.Problem(t, err, problem.UnknownCA)
	testkit.Lacks(t, err.Error(), "workload")
}

func TestARefusalSaysWhereWeLooked(t *testing.T) {
	server := serverOf(t, newCA(t, "Unknown"))
	bundle := file(t, newCA(t, "Known").PEM())
	userData := userDataOf(t, "#!/bin/sh\n", "#!/bin/sh\n")

	tests := map[string]struct {
		options tlspolicy.Options
		ends    string
		places  int
	}{
		"nowhere": {ends: "; [tls] trust leaves nowhere to look. Fix: put the cloud's CA in"},
		"a configured file": {
			options: tlspolicy.Options{CAFile: bundle},
			ends: "; looked in configured: " + bundle + " (only, since a configured CA is exclusive). " +
				"Fix: add the cloud's CA to",
			places: 1,
		},
		"several places": {
			options: tlspolicy.Options{
				Loaders:  []string{"system", "user_data"},
				Getenv:   systemBundle(bundle),
				UserData: userData,
			},
			ends: fmt.Sprintf("; looked in system: %s; user_data: %s, %s. Fix: put",
				bundle, userData.Files[0], userData.Files[1]),
			places: 3,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			err := get(t, test.options, server)
			testkit.Problem(t, err, problem.UnknownCA, test.ends)
			testkit.Lacks(t, err.Error(), "skipped")

			refusal, _ := errors.AsType[*tlspolicy.Refusal](err)
			testkit.Equal(t, "offered", refusal.Offered[0].Subject.CommonName, "server")
			testkit.Equal(t, "places", len(refusal.Searched), test.places)
		})
	}
}

func TestARefusalMentionsWhatWasSkipped(t *testing.T) {
	opts := tlspolicy.Options{ExtraCAFiles: []string{"/nonexistent/ca.pem"}}
	err := get(t, opts, serverOf(t, newCA(t, "Root")))
	testkit.Problem(t, err, problem.UnknownCA, "the CA may be in what was skipped (", "/nonexistent/ca.pem")
}
