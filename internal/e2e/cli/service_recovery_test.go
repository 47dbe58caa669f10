package cli

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestAServiceTakesItsLockOnceTheCacheCanBeUsed(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), guest.Count)
	g.Write("cache", "in the way")
	g.Start().Await("the cache cannot be used")

	// The second time, it is a cache that was working that goes.
	for round := range 2 {
		testkit.Check(t, os.Rename(g.Path("cache"), g.Path(fmt.Sprint("gone-", round))))
		g.AwaitFile("cache/cfn.json.last", "{}")
		testkit.Eventually(t, "the lock", func() bool { return g.Has("cache/.state/service.lock") })
		g.Run(0, "status", "--wait")

		second := g.Start()
		second.Await("another agent is already running")
		second.Stop(syscall.SIGTERM)
	}
}

func TestOfTwoServicesOnAnUnusableCacheOneGoesOn(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), guest.Count)
	g.Write("cache", "in the way")
	first := g.Start()
	second := g.Start()
	first.Await("the cache cannot be used")
	second.Await("the cache cannot be used")

	testkit.Check(t, os.Remove(g.Path("cache")))
	testkit.Eventually(t, "one to wait", func() bool {
		return strings.Contains(first.Log()+second.Log(), "another agent is already running")
	})
	g.Run(0, "status", "--wait")
}

func TestAReloadMovesTheStatusFolder(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), guest.Count)
	agent := g.Start()
	g.Run(0, "status", "--wait")

	g.Write("os-collect-config.conf.d/move.conf", "[DEFAULT]\nstatus_dir = @/moved\n")
	agent.Signal(syscall.SIGHUP)

	g.Run(0, "status", "--wait", "--timeout=60")
	g.Run(1, "status", "--status-dir", g.Path("run"))
}

func TestAFaultThatLastsIsWarnedOfOnce(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, program(t), heat, guest.Deploy)
	g.Write("file", "in the way")
	g.Write("cache/.state/claims.json", "damaged")
	g.Write("cache/.state/settings.json", "damaged")
	g.Write("os-collect-config.conf.d/faults.conf", `[DEFAULT]
log_file = @/file/log
backup_cachedir = @/file/backup
[tls]
export_bundle = @/file/bundle
allow_common_name = true
`)

	agent := g.Start("--debug")
	for n := range 3 {
		heat.SetMetadata(fmt.Sprintf(`{"os-collect-config": {"cfn": {"timeout": %d}}}`, 100+n))
		g.AwaitFile("cache/cfn.json.last", fmt.Sprint(100+n))
	}
	log := agent.Stop(syscall.SIGTERM).Stderr

	for _, warning := range []string{
		"logging to standard error instead", "cannot refresh the backup", "gets no CA bundle",
		"allow_common_name is on", "claims.json is damaged", "settings.json is damaged",
	} {
		testkit.Equal(t, warning, strings.Count(log, warning), 1)
	}
}

// A poll at rest is not retried, but that must not show when a balancer drops the connections that it keeps.
func TestAPollAtRestOutlastsADroppedConnection(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")

	var used sync.Map
	heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if _, isKept := used.LoadAndDelete(r.RemoteAddr); isKept {
			panic(http.ErrAbortHandler)
		}

		used.Store(r.RemoteAddr, true)
		heat.Heat.ServeHTTP(w, r)
	})

	agent := guest.Of(t, program(t), heat, guest.Count).Start()
	testkit.Eventually(t, "polls at rest", func() bool { return heat.Polls() > 12 })

	testkit.Lacks(t, agent.Log(), "ERROR", "WARNING")
}
