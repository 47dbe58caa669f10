package cfntools

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A server is a scratch guest, with a cfn API that has metadata for any resource.
type server struct {
	*guest.Guest
	t   *testing.T
	log testkit.Buffer
	env process.Env
	// metadata holds the API's, by resource.
	metadata sync.Map
}

func newServer(t *testing.T) *server {
	s := &server{t: t, Guest: guest.New(t, "", "[DEFAULT]\ncollectors = heat_local\n")}
	s.env = process.Env{"PATH=" + s.Path("bin")}
	s.Write("hint", testkit.Serve(t, http.HandlerFunc(s.describe), nil)+"/v1/")
	s.Write("keys", "AWSAccessKeyId=id\nAWSSecretKey=secret\n")
	s.Write("heat-cfntools/cfn-init-data", s.block("boot"))

	return s
}

func (s *server) describe(w http.ResponseWriter, r *http.Request) {
	metadata, _ := s.metadata.Load(r.URL.Query().Get("LogicalResourceId"))

	fmt.Fprintf(w, "<DescribeStackResourceResponse><DescribeStackResourceResult><StackResourceDetail><Metadata>%s"+
		"</Metadata></StackResourceDetail></DescribeStackResourceResult></DescribeStackResourceResponse>", metadata)
}

// block returns metadata that writes text to the file "page".
func (s *server) block(text string) string {
	return fmt.Sprintf(`{"AWS::CloudFormation::Init": {"config": {"files": {%q: {"content": %q}}}}}`,
		s.Path("page"), text)
}

func (s *server) tools() *Tools {
	logs := logging.New(&s.log)
	args := []config.Argument{
		{Name: config.ConfigFile, Value: s.Path("os-collect-config.conf.d/00-guest.conf")},
		{Name: config.ConfigFile, Value: s.Path("os-collect-config.conf")},
	}
	loader := &config.Loader{Args: args, LookupEnv: s.env.Lookup}

	loader.Helper = true
	program := plan.Program{Loader: loader, Env: s.env, Logs: logs, Log: logs.Logger()}
	settings, err := program.ReadSettings()
	testkit.Check(s.t, err)

	client, _ := program.Wire(settings.Config).SignalClients()

	return New(program, settings.Config, signal.Sender{Client: client, Log: program.Log}.Wait)
}

// do takes one step, such as "heat R=text", "get R", "fetch R" (cfn-init with keys), "init R" or "init".
func (s *server) do(step string) error {
	verb, argument, _ := strings.Cut(step, " ")
	withKeys := Origin{Stack: "stack", Resource: argument, KeyFile: s.Path("keys")}

	switch verb {
	case "heat":
		resource, text, _ := strings.Cut(argument, "=")
		s.metadata.Store(resource, s.block(text))

		return nil
	case "get":
		_, err := s.tools().GetMetadata(s.t.Context(), withKeys, "")

		return err
	case "fetch":
		return s.tools().Init(s.t.Context(), InitRequest{Origin: withKeys})
	case "watching":
		s.env = s.env.With(watchedVariable, argument)

		return nil
	default:
		return s.tools().Init(s.t.Context(), InitRequest{Origin: Origin{Resource: argument}})
	}
}

func (s *server) doAll(steps string) {
	s.t.Helper()
	for step := range strings.SplitSeq(steps, ", ") {
		testkit.Check(s.t, s.do(step))
	}
}

func TestAnotherResourcesBlockIsNeverApplied(t *testing.T) {
	for steps, want := range map[string]string{
		"get DB, init":                                       "boot",
		"init, get DB, init":                                 "boot",
		"get DB, init Web":                                   "boot",
		"init, fetch DB, init":                               "boot",
		"init, get DB, init DB":                              "db",
		"fetch DB, fetch Web, get DB, init":                  "boot",
		"heat Web=new, fetch Web, get DB, init":              "new",
		"heat Web=new, fetch Web, fetch DB, init":            "new",
		"init, get Web, heat Web=new, get Web, get DB, init": "new",
		"init Web, get DB, watching DB, init":                "boot",
		"init, heat Web=new, get Web, watching Web, init":    "new",
	} {
		s := newServer(t)

		s.doAll("heat Web=boot, heat DB=db, " + steps)

		testkit.Equal(t, steps, s.Read("page"), want)
	}
}

func TestTheServersOwnMetadataIsNotTakenForAnothers(t *testing.T) {
	s := newServer(t)
	s.doAll("init Web")

	line, err := s.tools().GetMetadata(t.Context(), Origin{Stack: "stack", Resource: "DB"}, "")

	testkit.Contains(t, fmt.Sprint(err), cfnmeta.ErrNone.Error())
	testkit.Equal(t, "what is printed", line, "")
	testkit.Contains(t, fmt.Sprint(s.do("init DB")), cfnmeta.ErrNone.Error(), "last_metadata_DB")
}

func TestTheCacheOfAnEarlierProgram(t *testing.T) {
	s := newServer(t)
	s.Write("cfn-cache/last_metadata", s.block("updated"))
	s.Write("cfn-cache/last_metadata_Web", s.block("updated"))
	s.doAll("init")
	testkit.Equal(t, "with one resource", s.Read("page"), "updated")

	s = newServer(t)
	s.Write("cfn-cache/last_metadata_Web", s.block("boot"))
	s.Write("cfn-cache/last_metadata", s.block("db"))
	s.Write("cfn-cache/last_metadata_DB", s.block("db"))
	s.doAll("init")
	testkit.Equal(t, "with two", s.Read("page"), "boot")
	testkit.Contains(t, s.log.String(), "name it with -r")
}

func TestFoldersThatCannotBeWrittenStopNothing(t *testing.T) {
	s := newServer(t)
	s.Write("cfn-cache", "a file")
	s.Write("cache", "a file")

	s.doAll("init")
	testkit.Equal(t, "without keys", s.Read("page"), "boot")

	s.doAll("heat Web=new, get Web, fetch Web")
	testkit.Equal(t, "with keys", s.Read("page"), "new")
	testkit.Contains(t, s.log.String(), "cannot be cached")
}

func TestTheLaterOfTwoRunsHasTheLastWord(t *testing.T) {
	s := newServer(t)
	s.metadata.Store("Web", fmt.Sprintf(`{"AWS::CloudFormation::Init": {"config": {"commands": {"a":
		{"cwd": %q, "command": ": > began; until [ -e go ]; do sleep 0.02; done; printf old > page"}}}}}`, s.Dir))

	ended := make(chan error)
	go func() { ended <- s.do("fetch Web") }()
	testkit.Eventually(t, "the first run", func() bool { return s.Has("began") })

	// The holder is this very process, which a second run would take for its caller.
	testkit.Check(t, os.Truncate(s.Path("cache/.state/cfn-init.lock"), 0))
	go func() { ended <- s.do("fetch Web") }()
	testkit.Eventually(t, "the second run", func() bool { return strings.Contains(s.log.String(), "wait for another") })

	s.doAll("heat Web=new")
	s.Write("go", "")
	testkit.Check(t, <-ended)
	testkit.Check(t, <-ended)

	testkit.Equal(t, "the page", s.Read("page"), "new")
}

func TestAFailedStepIsTheReasonOfTheSignal(t *testing.T) {
	s := newServer(t)
	heat := testkit.NewHeat(t, "{}")
	s.Write("certs/ca.pem", heat.CA.PEM())
	s.Write("heat-cfntools/cfn-init-data", `{"AWS::CloudFormation::Init": {"config": {"packages": {"apk": ["x"]}}}}`)

	testkit.Contains(t, fmt.Sprint(s.do("init")), "1 step failed")
	wait := signal.Wait{URL: heat.URL + "/v1/signal/handle?Signature=x", ID: "me"}
	testkit.Check(t, s.tools().Signal(t.Context(), wait, StatusFlags{HasExitCode: true, ExitCode: "1"}))

	testkit.Contains(t, heat.Signals()[0].Body, `"FAILURE"`, "cfn-init: 1 step failed: the packages under")
}

func TestVerdicts(t *testing.T) {
	for status, want := range map[StatusFlags]bool{
		{HasExitCode: true, ExitCode: "0", Success: "false"}: true,
		{HasExitCode: true, ExitCode: "00", Success: "true"}: false,
		{HasExitCode: true, Success: "true"}:                 false,
		{Success: "true"}:                                    true,
		{Success: "True"}:                                    false,
	} {
		testkit.Equal(t, fmt.Sprint(status), status.Succeeded(), want)
	}
}

func TestCFNHupSaysThatItIsNoDaemon(t *testing.T) {
	s := newServer(t)
	s.doAll("heat Web=boot, init")
	s.Write("cfn/cfn-hup.conf", "[main]\nstack=stack\ncredential-file= @/keys\n"+
		"[h]\ntriggers=post.update\npath=Resources.Web.Metadata\naction=exit 1\n")
	warnings := func(request HupRequest) int {
		testkit.Check(t, s.tools().Hup(t.Context(), request))

		return strings.Count(s.log.String(), "from cron or a timer")
	}

	testkit.Equal(t, "on the first pass", warnings(HupRequest{}), 1)
	testkit.Equal(t, "from cron", warnings(HupRequest{}), 1)

	s.env = s.env.With("SYSTEMD_EXEC_PID", fmt.Sprint(os.Getpid()))
	testkit.Equal(t, "from a timer", warnings(HupRequest{NoDaemon: true}), 1)
	testkit.Equal(t, "as a service", warnings(HupRequest{}), 2)
}
