package diagnose

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// userScript returns the script of a server whose user_data_format is HEAT_CFNTOOLS, and whether there is one.
func userScript(cfg *config.Config) ([]byte, bool) {
	script, err := textfile.Read(filepath.Join(cfg.CFNTools.DataDir, "cfn-userdata"), userdata.MaxSize)

	return script, err == nil
}

// examineCFN explains a server that a CloudFormation template sets up. It has nothing to say of any other.
func examineCFN(cfg *config.Config, env process.Env) Findings {
	var findings Findings

	store := cfntools.StoreOf(cfg)
	boot, _ := store.Read(store.BootFile()) // the heat_local source reports one that is damaged
	hasBlock := boot.Get(cfninit.Key).IsSet()
	script, _ := userScript(cfg)
	record, hasRun := cfntools.LastInit(cfg)

	for _, name := range cfntools.Names() {
		path := filepath.Join(cfg.CFNTools.LinkDir, name)
		isCalledThere := bytes.Contains(script, []byte(path))
		isCalled := bytes.Contains(script, []byte(name))

		switch {
		case isCalledThere && !canRun(path, env):
			findings.Add("cfn-init", Error, helperMissing("the user script calls "+path+", which cannot be run"))
		case isCalledThere || canRun(path, env) || canRun(child.Find(name, env), env):
		case isCalled:
			findings.Add("cfn-init", Error, helperMissing("the user script calls "+name+", which is not on PATH"))
		case hasBlock && !hasRun && name == cfntools.InitName:
			findings.Add("cfn-init", Warning,
				helperMissing("the metadata has "+cfninit.Key+", and there is no cfn-init to apply it"))
		}
	}

	if hasRun {
		checkInit(&findings, record, cfntools.LogFile(cfg, cfntools.InitName))
	}

	return findings
}

func canRun(path string, env process.Env) bool {
	_, err := os.Stat(path)
	_, isBroken := child.MissingInterpreter(path, env)

	return err == nil && !isBroken
}

func helperMissing(what string) error {
	return problem.New(problem.CFNHelperMissing, "%s", what).
		WithFix("build the image with the package os-collect-config-cfntools. On this server, run " +
			"`os-collect-config cfn create-aws-symlinks --force`, and then /var/lib/heat-cfntools/cfn-userdata")
}

func checkInit(findings *Findings, record cfntools.Record, logFile string) {
	for _, failure := range record.FailedSteps {
		findings.Add("cfn-init", Warning,
			problem.New(problem.CFNStepFailed, "it went on after a failure: %s", failure).
				WithFix("see %s, correct that, and run cfn-init again", logFile))
	}

	switch {
	case record.Running():
		findings.Add("cfn-init", Warning,
			problem.New(problem.CFNInitRunning, "it is still running, as process %d", record.Process.PID).
				WithFix("the last line of %s says what it is doing", logFile))

	case !record.Ended:
		findings.Add("cfn-init", Error,
			problem.New(problem.CFNInitFailed, "its last run was cut short, by a kill or a reboot").
				WithFix("the last line of %s says how far it got; run the user script again", logFile))

	case record.Failure != "":
		findings.Add("cfn-init", Error,
			problem.New(problem.CFNInitFailed, "its last run failed: %s", record.Failure).
				WithFix("%s", cmp.Or(record.Fix, "see "+logFile+", correct the template, and update the stack")))

	default:
		findings.pass("cfn-init", problem.CFNInitFailed.Step(), "its last run went to the end")
	}
}
