// Package cli is the command line: flags in, text out. Each command has a file of its own, and leaves
// every decision to the packages below.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

const programName = "os-collect-config"

// A Process is all that the commands take from the outside.
type Process struct {
	// Args starts with the program's name.
	Args []string
	Env  process.Env
	child.Streams
	// Reload and PollNow carry SIGHUP and SIGUSR1.
	Reload  <-chan struct{}
	PollNow <-chan struct{}

	Version string
	Commit  string
}

// An invocation is one run of the command line.
type invocation struct {
	Process
	program   plan.Program
	declared  []*config.Setting
	spellings *spellings
}

// Main runs the command line and returns the exit code. The cause of ctx's end should be
// child.ErrInterrupt after SIGINT.
func Main(ctx context.Context, p Process) int {
	p.Args = slices.Concat(p.Args[:1], commandFor(filepath.Base(p.Args[0])), p.Args[1:])

	a := newInvocation(p)
	defer a.program.Logs.Close()

	root := a.root()
	root.SetArgs(p.Args[1:])
	cmd, err := root.ExecuteContextC(ctx)

	switch {
	case err == nil:
		return 0
	case errors.Is(context.Cause(ctx), child.ErrInterrupt):
		return exitInterrupted
	case ctx.Err() != nil:
		return exitTerminated
	}

	failure := exitFor(err)
	for _, err := range problem.Split(failure.err) {
		a.printError(programName+": error: ", err)
	}
	if failure.code == exitUsage {
		fmt.Fprintf(a.program.Logs.Stderr(), "Run '%s --help' for usage.\n", cmd.CommandPath())
	}

	return failure.code
}

// commandFor returns the words of the command that stands in for the named Python program, or nil.
func commandFor(program string) []string {
	if slices.Contains(cfntools.Names(), program) {
		return []string{cfnGroup, strings.TrimPrefix(program, "cfn-")}
	}

	return map[string][]string{
		plan.NotifierName: {"notify"},
		rendererName:      {"render"},
		refresh.OldName:   {"refresh"},
	}[program]
}

// mayRun reports whether the command line has the word name. Parts that cost time and memory are built only then.
func (a *invocation) mayRun(name string) bool { return a.Args == nil || slices.Contains(a.Args, name) }

// isCompletion reports whether a command line is a shell's request for completions.
func isCompletion(args []string) bool {
	return len(args) > 1 && strings.HasPrefix(args[1], cobra.ShellCompRequestCmd)
}

// Command returns the tree of commands, for making manual pages and completions.
func Command() *cobra.Command { return newInvocation(Process{}).root() }

func newInvocation(p Process) *invocation {
	logs := logging.New(p.Stderr)
	declared := config.Declared()

	return &invocation{
		Process: p,
		program: plan.Program{
			Loader:          &config.Loader{LookupEnv: p.Env.Lookup},
			Env:             p.Env,
			Version:         p.Version,
			UserData:        userdata.NewCache(logs.Logger()),
			Logs:            logs,
			Log:             logs.Logger(),
			StderrIsJournal: p.stderrIsJournal(),
		},
		declared:  declared,
		spellings: spellingsOf(declared),
	}
}

func (p Process) stderrIsJournal() bool {
	f, ok := p.Stderr.(*os.File)
	if !ok {
		return false
	}

	info, err := f.Stat()

	return err == nil && p.Env.Get("JOURNAL_STREAM") == textfile.Identity(info)
}

func (a *invocation) root() *cobra.Command {
	root := a.bareCommand()

	// No cobra template is ever set: text/template would stop the linker from dropping unused methods.
	root.Version = fmt.Sprintf("%s (commit %s)", a.Version, a.Commit)
	root.Flags().Bool("version", false, "Print the version and exit.")
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(a.spellings.explainError)
	root.SetUsageFunc(printUsage)

	addGroup(root, "Collect", a.collectCommand())
	addGroup(root, "Apply everything", a.refreshCommand())
	addGroup(root, "Apply one thing", a.deployCommand(), a.tryCommand(), a.renderCommand())
	a.addCFNGroup(root, "Apply one thing")
	addGroup(root, "Report", a.notifyCommand(), a.signalCommand())
	addGroup(root, "Explain", a.statusCommand(), a.doctorCommand(), a.deploymentsCommand(), a.configCommand())
	addGroup(root, "Get into a guest",
		a.bootstrapCommand(), a.installCommand(), a.trustCommand(), a.checkCommand(), a.selftestCommand())
	if a.mayRun(settingsTopic) {
		root.AddCommand(a.settingsHelp())
	}

	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
