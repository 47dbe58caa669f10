package cfn

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// clockTolerance is how far our time may be from a refusing server's before it is suspected.
// Keystone allows 15 minutes by default, and operators lower that.
const clockTolerance = time.Minute

// describe asks one endpoint about resource, adapting the signature to what its refusals reveal.
func (s *Source) describe(ctx context.Context, address, resource string) (*transport.Reply, error) {
	reply, err := s.ask(ctx, address, resource)
	if isRefusal(reply, err) && s.switchToV2(address, reply) {
		reply, err = s.ask(ctx, address, resource)
	}

	if isRefusal(reply, err) && s.adoptClock(address, reply) {
		reply, err = s.ask(ctx, address, resource)
	}

	if isRefusal(reply, err) {
		return reply, explain(reply, err)
	}

	return reply, err
}

// isRefusal reports whether a server answered, and with an error.
func isRefusal(reply *transport.Reply, err error) bool { return err != nil && reply != nil }

// ask sends one signed DescribeStackResource request.
func (s *Source) ask(ctx context.Context, address, resource string) (*transport.Reply, error) {
	signer := *s.signerFor(address)
	signer.query = url.Values{
		"Action":            {"DescribeStackResource"},
		"StackName":         {s.opts.Stack},
		"LogicalResourceId": {resource},
	}

	return s.opts.Client.Do(ctx, transport.Request{
		URL:     address,
		Sign:    signer.sign,
		Known:   s.described[resource].known,
		Secrets: []string{s.opts.SecretKey},
	})
}

func (s *Source) signerFor(address string) *signer {
	if s.signers[address] == nil {
		s.signers[address] = &signer{
			accessKey: s.opts.AccessKey,
			secretKey: s.opts.SecretKey,
			version2:  s.opts.SignatureVersion == "2",
			library:   newLibrarySigner(),
		}
	}

	return s.signers[address]
}

// switchToV2 reports whether it changed the endpoint's signature to one that needs no header.
func (s *Source) switchToV2(address string, refusal *transport.Reply) bool {
	signer := s.signerFor(address)
	if signer.version2 || s.opts.SignatureVersion != "auto" || !headerWasDropped(refusal) {
		return false
	}

	signer.version2 = true
	notice := fmt.Errorf("%s: using signature version 2 from now on", redact.URL(address))
	logging.WarnOnce(s.opts.Log, "cfn: "+problem.Describe(headerDropped(notice)))

	return true
}

// adoptClock reports whether it changed the time that the endpoint's requests are signed with.
func (s *Source) adoptClock(address string, refusal *transport.Reply) bool {
	signer := s.signerFor(address)
	skew, known := refusal.Skew()
	if refusal.Status >= 500 || !known || (skew-signer.skew).Abs() <= clockTolerance {
		return false
	}

	signer.skew = skew
	s.opts.Log.Warn("cfn: this guest's clock differs from Heat's, so requests are signed with Heat's time",
		"difference", skew.Round(time.Second))

	return true
}

func headerWasDropped(reply *transport.Reply) bool {
	return reply.ErrorCode == "IncompleteSignature" || reply.ErrorCode == "MissingAuthenticationToken"
}

func headerDropped(err error) error {
	return problem.New(problem.HeaderDropped, "a front end drops the Authorization header: %w", err).
		WithFix("pass the header to Heat (WSGIPassAuthorization On), or set [cfn] signature_version = 2")
}

// explain adds what Heat's terse errors leave out.
func explain(reply *transport.Reply, err error) error {
	code := problem.CodeOf(err)
	switch {
	case headerWasDropped(reply):
		return headerDropped(err)

	case code == problem.Forbidden && bytes.Contains(reply.Body, []byte("not allowed for user")):
		return problem.New(problem.PolicyRefused,
			"Heat's policy refuses every cfn poll, as Heat 24's default does: %w", err).
			WithFix("set `software_config_transport: POLL_SERVER_HEAT` on the server, or have the operator " +
				"allow cloudformation:DescribeStackResource in Heat's policy")

	case code == problem.Forbidden && bytes.Contains(reply.Body, []byte("not authorized to use this action")):
		return problem.New(code, "%w", err).
			WithFix("the keys are good, but not for this resource: check [cfn] path and stack_name")

	case code == problem.Forbidden && reply.ErrorCode != "":
		const causes = "Heat says the same for a wrong secret, an unknown access key, " +
			"a front end that rewrites the Host header or the path, and a Heat with no login in [ec2authtoken]"

		return problem.New(problem.CredentialsRefused, "%w. %s", err, causes).
			WithFix("check [cfn] access_key_id and secret_access_key, and make the front end preserve Host; " +
				"the operator sets Heat's [ec2authtoken]; `os-collect-config doctor` tells them apart")

	case reply.ErrorCode == "InvalidParameterValue" || reply.ErrorCode == "ValidationError":
		return problem.New(problem.NotFound, "%w", err).WithFix("check [cfn] stack_name and path")

	case code == problem.NotFound:
		return problem.New(code, "%w", err).WithFix("[cfn] metadata_url usually ends in /v1/, with the final slash")
	}

	return err
}
