package problem

import "strings"

// A Code identifies a kind of failure for good: scripts match on it. The part before the dot is
// the step at which it happens. Each code has an entry in docs/codes.md.
type Code string

// Step returns the part of c before the dot.
func (c Code) Step() string {
	step, _, _ := strings.Cut(string(c), ".")
	return step
}

// The codes, in the order of the steps of a poll, then of deployments, the service and an image.
const (
	SettingsInvalid    Code = "settings.invalid"
	SettingsIncomplete Code = "settings.incomplete"
	SettingsSuspect    Code = "settings.suspect"
	SettingsNoSource   Code = "settings.no-source"
	SettingsUnproven   Code = "settings.unproven"
	OtherInstance      Code = "settings.other-instance"
	SettingsNoUserData Code = "settings.no-user-data"

	LookupFailed Code = "lookup.failed"

	ProxyUnreachable Code = "proxy.unreachable"
	ProxyRefused     Code = "proxy.refused"

	ConnectionRefused Code = "connection.refused"
	ConnectionTimeout Code = "connection.timeout"
	ConnectionFailed  Code = "connection.failed"

	CAUnreadable       Code = "tls.ca-unreadable"
	CASkipped          Code = "tls.ca-skipped"
	CAExpiring         Code = "tls.ca-expiring"
	CertExpiring       Code = "tls.cert-expiring"
	CARefreshFailed    Code = "tls.ca-refresh-failed"
	PinFailed          Code = "tls.pin-failed"
	UnknownCA          Code = "tls.unknown-ca"
	WrongName          Code = "tls.wrong-name"
	NoSAN              Code = "tls.no-san"
	Expired            Code = "tls.expired"
	NotYetValid        Code = "tls.not-yet-valid"
	WeakSignature      Code = "tls.weak-signature"
	Revoked            Code = "tls.revoked"
	CRLUnusable        Code = "tls.crl-unusable"
	OldProtocol        Code = "tls.old-protocol"
	PlainPort          Code = "tls.plain-port"
	ClientCertWanted   Code = "tls.client-cert-wanted"
	ClientCertRefused  Code = "tls.client-cert-refused"
	ClientCertUnusable Code = "tls.client-cert-unusable"
	Unverified         Code = "tls.unverified"
	HandshakeFailed    Code = "tls.failed"

	ClockWrong Code = "clock.wrong"

	CredentialsRefused Code = "credentials.refused"
	HostRewritten      Code = "credentials.host-rewritten"
	HeaderDropped      Code = "credentials.header-dropped"

	NotFound      Code = "resource.not-found"
	Forbidden     Code = "resource.forbidden"
	PolicyRefused Code = "resource.policy"
	NoEndpoint    Code = "resource.no-endpoint"
	Unavailable   Code = "resource.unavailable"
	Redirected    Code = "resource.redirected"
	Rejected      Code = "resource.rejected"
	Malformed     Code = "resource.malformed"
	TooLarge      Code = "resource.too-large"
	Unreadable    Code = "resource.unreadable"
	Other         Code = "resource.other"

	CacheUnusable Code = "cache.unusable"

	SignalRefused     Code = "signal.refused"
	SignalExpired     Code = "signal.expired"
	SignalUnsent      Code = "signal.unsent"
	SignalUnconfirmed Code = "signal.unconfirmed"
	SignalHeld        Code = "signal.held"

	DeploymentUngrouped   Code = "deployment.no-group"
	DeploymentUnapplied   Code = "deployment.unapplied"
	DeploymentTied        Code = "deployment.tied"
	DeploymentAbandoned   Code = "deployment.abandoned"
	DeploymentInterrupted Code = "deployment.interrupted"
	DeploymentRunning     Code = "deployment.running"
	DeploymentHeld        Code = "deployment.held"
	DeploymentQueued      Code = "deployment.queued"
	DeploymentFailed      Code = "deployment.failed"
	DeploymentRebooting   Code = "deployment.rebooting"
	DeploymentOption      Code = "deployment.option"
	DeploymentNotRun      Code = "deployment.not-run"
	MarkersUnusable       Code = "deployment.markers-unusable"

	CloudInitDied   Code = "cloud-init.died"
	CloudInitFailed Code = "cloud-init.failed"

	RefreshLocked      Code = "refresh.locked"
	RefreshFailed      Code = "refresh.step-failed"
	RefreshRunning     Code = "refresh.running"
	RefreshInterpreter Code = "refresh.interpreter-missing"
	RefreshSkipped     Code = "refresh.script-skipped"

	CFNHelperMissing Code = "cfn.helper-missing"
	CFNInitFailed    Code = "cfn.init-failed"
	CFNInitRunning   Code = "cfn.init-running"
	CFNStepFailed    Code = "cfn.step-failed"

	ServiceStopped    Code = "service.stopped"
	ServiceSourceDown Code = "service.source-down"
	CommandFailed     Code = "service.command-failed"

	CommandMissing      Code = "image.command-missing"
	CommandUnset        Code = "image.command-unset"
	PhasesUnused        Code = "image.phases-unused"
	BinaryMissing       Code = "image.binary-missing"
	ShellMissing        Code = "image.shell-missing"
	WrongArchitecture   Code = "image.wrong-architecture"
	UnitMissing         Code = "image.unit-missing"
	UnitDisabled        Code = "image.unit-disabled"
	UnsafeMode          Code = "image.unsafe-mode"
	LeftoverCredentials Code = "image.leftover-credentials"
	LeftoverCache       Code = "image.leftover-cache"
	LeftoverMarkers     Code = "image.leftover-markers"
)
