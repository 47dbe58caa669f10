//go:build bench

package bench

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// update returns the metadata after update n of a stack with a script and an os-apply-config deployment.
// Heat gives each a new id every time.
func update(heat *testkit.Heat, n int) string {
	created := time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC).Format(time.RFC3339)

	return fmt.Sprintf(`{"deployments": [
		{"id": "00000000-0000-4000-8000-%012[1]d", "name": "app", "group": "script", "creation_time": %[2]q,
			"config": "#!/bin/sh\necho done\n", "inputs": [{"name": "password", "value": "secret-%[1]d"},
			{"name": "deploy_stack_id", "value": "demo/1"}, {"name": "deploy_resource_name", "value": "app"},
			{"name": "deploy_signal_id", "value": "%[3]s/v1/signal/app"}]},
		{"id": "settings-%[1]d", "name": "settings-%[1]d", "group": "os-apply-config",
			"config": {"key": "secret-%[1]d"}}
	]}`, n, created, heat.URL)
}

// diskUse returns how many files the agent keeps in g, and the KiB of their blocks.
func diskUse(b *testing.B, g *guest.Guest) (files int, kibibytes int64) {
	for _, top := range []string{"cache", "backup", "deployed", "scripts", "heat-config"} {
		testkit.Check(b, filepath.Walk(g.Path(top), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				files++
				kibibytes += info.Sys().(*syscall.Stat_t).Blocks / 2
			}

			return err
		}))
	}

	return files, kibibytes
}

// cpuOfUpdate applies update n, and returns the milliseconds that took with the children's.
func cpuOfUpdate(b *testing.B, g *guest.Guest, heat *testkit.Heat, n int) float64 {
	heat.SetMetadata(update(heat, n))
	p := g.Start("collect", "--once")
	testkit.Equal(b, "exit code", p.Wait().Code, 0)

	return (p.Cmd.ProcessState.UserTime() + p.Cmd.ProcessState.SystemTime()).Seconds() * 1000
}

// Each sample takes turns with a young guest, since the machine's speed wanders more than the agent's.
func BenchmarkUpdates(b *testing.B) {
	const sample = 25
	heat := testkit.NewHeat(b, "{}")
	old := guest.Of(b, harness.Binary(b), heat, "os-collect-config deploy")

	done := 0
	for _, age := range []int{50, 200, 500, 1000} {
		for done < age-sample {
			done++
			cpuOfUpdate(b, old, heat, done)
		}

		young := guest.Of(b, harness.Binary(b), heat, "os-collect-config deploy")
		var oldCPU, youngCPU []float64
		for n := range sample {
			done++
			oldCPU = append(oldCPU, cpuOfUpdate(b, old, heat, done))
			youngCPU = append(youngCPU, cpuOfUpdate(b, young, heat, n))
		}

		files, kibibytes := diskUse(b, old)
		fmt.Printf("after %4d updates: %.1f ms of CPU for each (%.2f times a new guest's); %d files, %d KiB\n",
			age, median(oldCPU), median(oldCPU)/median(youngCPU), files, kibibytes)
	}
}
