package cli

import (
	"fmt"
	"os/user"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestScriptsThatCallTheAgentRunOnce(t *testing.T) {
	s := newSite(t)
	const count = `set -e; echo ran >> "$HOME/runs"; `
	s.list(
		s.config("a", "plain", 1, count+justDeploy),
		s.config("b", "clean", 1, count+`env -i HOME="$HOME" "$(command -v os-collect-config)" deploy`),
		s.config("c", "wipe", 1, count+`rm -rf "$HOME/deployed" "$HOME/scripts"; `+justDeploy),
		s.config("d", "agent", 1, count+"setsid -w os-collect-config --force"),
	)

	s.Run(0, "collect", "--once")
	s.Run(0, "--force")
	testkit.Equal(t, "signals", s.heardSorted(), "agent=1 clean=0 plain=0 wipe=0")
	testkit.Equal(t, "runs", s.Runs(), 4)
}

func TestTheSurroundingsOfScriptsAndHooks(t *testing.T) {
	s := newSite(t)
	s.listCase("surroundings.json")
	s.Write("hooks/docker-compose", "#!/bin/sh\ncat > hook-input; env > hook-env")
	account, err := user.Current()
	testkit.Check(t, err)

	// As under systemd, there is no HOME. The paths are relative, and a script runs elsewhere.
	s.Env = s.Env[1:]
	s.Run(0, "collect", "--once", "--config-file=os-collect-config.conf", "--config-dir=os-collect-config.conf.d",
		"--cachedir=cache", "--deploy-deployed-dir=deployed")

	where := testkit.JSON(t, s.Read("deployed/e-1.notify.json")).Get("deploy_stdout").Text()
	testkit.Equal(t, "where", where, account.HomeDir+" "+account.Username+" "+s.Path("scripts")+"\n")
	testkit.Equal(t, "the script and its folder", s.Has("scripts/e-1") && s.Has("scripts/downloads"), true)
	testkit.Contains(t, s.Read("hook-input"), `"[{'file': 'a.env', 'secret': True, 'owner': None}]"`)
	testkit.Contains(t, s.Read("heat-config/heat-config"), `"id": "e-1"`, `"id": "f-1"`)
	testkit.Contains(t, s.Read("hook-env"),
		"CURL_CA_BUNDLE="+s.Path("cache-trust/ca-bundle.pem"), "OS_CONFIG_FILES="+s.Path("cache/cfn.json"))
}

func TestAScriptCanUseOurNotifier(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, `echo '{"deploy_status_code": 5}' | "$HEAT_CONFIG_NOTIFY" "$HOME/deployed/a.json"`))
	s.Write("ca.pem", s.heat.CA.PEM())

	s.Run(0, "collect", "--once", "--tls-ca-file=ca.pem")
	testkit.Equal(t, "signals", s.heard(), "app=5")

	s.Env = append(s.Env, "HEAT_CONFIG_NOTIFY=theirs")
	testkit.Equal(t, "notifier", s.Run(0, "--force", "-c", "echo $$HEAT_CONFIG_NOTIFY").Stdout, "theirs\n")
}

func TestOldInputsLeaveTheDisk(t *testing.T) {
	s := newSite(t)
	for n := range 4 {
		secret := fmt.Sprintf("hunter%d", n)
		settings := fmt.Sprintf(
			`{"id": "s%d", "name": "settings", "group": "os-apply-config", "config": {"pw": %q}}`,
			n,
			secret,
		)
		s.list(s.config(fmt.Sprint("d", n), "app", n, "# "+secret), settings)
		s.Run(0, "collect", "--once")
	}

	found := testkit.Tool(t, "sh", "-c", "grep -rho 'hunter[0-9]' "+s.Dir+" | sort -u")
	testkit.Equal(t, "secrets on disk", found, "hunter3\n")
}
