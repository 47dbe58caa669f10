//go:build compat

package compat

import (
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// generate returns JSON text with every spelling that Python rewrites.
func generate(r *rand.Rand, depth int) string {
	kind := r.IntN(7)
	switch {
	case kind == 0:
		return generateLiteral(r)
	case kind == 1:
		return strconv.FormatFloat(r.NormFloat64()*math.Pow10(r.IntN(60)-30), 'e', 20, 64)
	case kind == 4 && depth > 0:
		return generateArray(r, depth)
	case kind > 4 && depth > 0:
		return generateObject(r, depth)
	default:
		return generateString(r)
	}
}

func generateLiteral(r *rand.Rand) string {
	literals := strings.Fields("null true false 0 -0 -0.0 1.0 1.10 1e2 1E16 1e15 0.0001 0.00001 1e999 -Infinity " +
		"9007199254740993 123456789012345678901234567890")

	return literals[r.IntN(len(literals))]
}

func generateString(r *rand.Rand) string {
	pieces := []string{"a", "é", "😀", `\u00E9`, `\ud83d`, `\n`, `\"`, `\\`, `\/`, "<&>", "\x7f", `\u0000`, " "}

	return `"` + pieces[r.IntN(len(pieces))] + pieces[r.IntN(len(pieces))] + `"`
}

func generateArray(r *rand.Rand, depth int) string {
	items := make([]string, r.IntN(5))
	for i := range items {
		items[i] = generate(r, depth-1)
	}

	return "[" + strings.Join(items, " ,") + "]"
}

func generateObject(r *rand.Rand, depth int) string {
	members := make([]string, r.IntN(5))
	for i := range members {
		members[i] = generateString(r) + ":" + generate(r, depth-1)
	}

	return "{" + strings.Join(members, " ,") + "}"
}

func generateMetadata(r *rand.Rand, prefix string) string {
	groups := []string{
		``,
		`"group": "os-apply-config",`,
		`"group": "Heat::Ungrouped",`,
		`"group": "script",`,
		`"group": null,`,
		`"group": "",`,
	}

	var deployments []string
	for i, group := range groups {
		if r.IntN(4) > 0 {
			item := fmt.Sprintf(`{"name": "%s %d é", %s "config": %s}`, prefix, i, group, generate(r, 3))
			deployments = append(deployments, item)
		}
	}

	return fmt.Sprintf(`{"z": %s, "deployments": [%s], "a": [%s, %s]}`,
		generate(r, 5), strings.Join(deployments, ","), generate(r, 4), generate(r, 4))
}

// withoutDir takes g's folder out of text, so that two guests can be compared.
func withoutDir(g *guest.Guest, text string) string { return strings.ReplaceAll(text, g.Dir, "") }

// listing describes every file that both agents write.
func listing(t *testing.T, g *guest.Guest) string {
	var b strings.Builder
	describe := func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Name() == ".state" {
			return filepath.SkipDir
		}

		data, _ := os.ReadFile(path)
		fmt.Fprintf(&b, "%s %s\n%s\n", path, info.Mode(), data)

		return nil
	}

	for _, top := range []string{"cache", "backup"} {
		testkit.Check(t, filepath.Walk(g.Path(top), describe))
	}

	return withoutDir(g, b.String()+g.Read("runs"))
}

func TestSameAsThePythonAgent(t *testing.T) {
	t.Parallel()

	heat := testkit.NewHeat(t, "{}")
	var object atomic.Pointer[string]
	serveObject := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		fmt.Fprint(w, *object.Load())
	}
	swift := testkit.Serve(t, http.HandlerFunc(serveObject), nil)

	config := "[DEFAULT]\ncommand = " + guest.Count + "; . ./end\n" +
		testkit.Section(heat.URL) + "ca_certificate = @/ca.pem\n" +
		"[request]\nmetadata_url = " + swift + "/o?k=v\n"
	theirs := guest.New(t, harness.PythonAgent, config)
	ours := guest.New(t, harness.Binary(t), config)
	both := []*guest.Guest{theirs, ours}
	for _, g := range both {
		g.Write("ca.pem", heat.CA.PEM())
		g.Env = append(g.Env, "LANG=C.UTF-8")
	}

	compare := func(what string, args ...string) {
		t.Helper()
		args = append([]string{"heat_local", "ec2", "cfn", "request", "local"}, args...)
		want := theirs.Try(args...)
		got := ours.Try(args...)

		testkit.Equal(t, what+": exit code", got.Code, want.Code)
		testkit.Equal(t, what+": output", withoutDir(ours, got.Stdout), withoutDir(theirs, want.Stdout))
		testkit.Equal(t, what+": files", listing(t, ours), listing(t, theirs))
	}

	for seed, end := range []string{"exit 0", "exit 0", "exit 9", "kill -TERM $$", "exit 0", "exit 0"} {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		heat.SetMetadata(generateMetadata(r, "c"))
		object.Store(new(generateMetadata(r, "r")))
		boot := generateMetadata(r, "h")
		local := generate(r, 4)
		for _, g := range both {
			g.Write("cfn-init-data", boot)
			g.Write("local-data/A.json", local)
			g.Write("local-data/b", "{}")
			g.Write("end", end)
		}

		compare(fmt.Sprint(seed, " --print"), "--print")
		compare(fmt.Sprint(seed, " ", end), "--one-time")
	}

	compare("unchanged", "--one-time")
	compare("no command", "-c", "")
	compare("--print-cachedir", "--print-cachedir")
	compare("ambiguous flag", "--pri")
	compare("unknown flag", "--verbose")
	compare("missing file", "--config-file=/nonexistent.conf")
	testkit.Equal(t, "unknown collector", ours.Try("nonesuch").Code, theirs.Try("nonesuch").Code)
	testkit.Equal(t, "runs", ours.Runs(), 6)

	// Each agent takes over the other's cache.
	theirs.Binary, ours.Binary = ours.Binary, theirs.Binary
	for _, g := range both {
		g.Run(0, "--one-time", "heat_local", "ec2", "cfn", "request", "local")
		testkit.Equal(t, "runs after a takeover", g.Runs(), 6)
		g.Run(0, "--force", "heat_local", "ec2", "cfn", "request", "local")
	}
	testkit.Equal(t, "forced runs", withoutDir(ours, ours.Read("runs")), withoutDir(theirs, theirs.Read("runs")))
}
