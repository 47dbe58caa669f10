package app

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhereTheTokenComesFrom(t *testing.T) {
	file := testkit.Write(t, t.TempDir()+"/token", "\ufeff from-file\r\n")
	variable := process.Env{TokenVariable + "= from-variable\n"}

	tests := []struct {
		given string
		file  string
		env   process.Env
		want  string
	}{
		{file: file, env: variable, want: "from-file"},
		{given: "given", env: variable, want: "given"},
		{env: variable, want: "from-variable"},
		{want: ""},
	}
	for _, test := range tests {
		url, seen := recordSignals(t)
		g := newGuest(t)
		g.env = test.env

		testkit.Check(t, g.applier().Signal(t.Context(), signal.Wait{URL: url, Token: test.given}, test.file))

		token, _, _ := strings.Cut(seen.String(), " ")
		testkit.Equal(t, "token", token, test.want)
	}
}

func TestABadTokenIsNotSent(t *testing.T) {
	dir := t.TempDir()
	url, seen := recordSignals(t)

	for file, want := range map[string]string{
		dir + "/missing":                               "--token-file: ",
		testkit.Write(t, dir+"/empty", " \n"):          "/empty is empty",
		testkit.Write(t, dir+"/two", "secret\nsecret"): "the token holds a line break",
	} {
		err := newGuest(t).applier().Signal(t.Context(), signal.Wait{URL: url}, file)

		testkit.Contains(t, fmt.Sprint(err), want)
		testkit.Lacks(t, fmt.Sprint(err), "secret")
		testkit.Equal(t, "undelivered", errors.Is(err, results.ErrUndelivered), false)
	}

	testkit.Equal(t, "requests", seen.String(), "")
}

func TestTheDefaultIDDiffersBetweenServersWithOneHostName(t *testing.T) {
	idOf := func(file, contents string) string {
		url, seen := recordSignals(t)
		g := newGuest(t)
		testkit.Write(t, g.dir+"/"+file, contents)
		testkit.Check(t, g.applier().Signal(t.Context(), signal.Wait{URL: url + "/?Signature=s"}, ""))

		return testkit.JSON(t, seen.String()).Get("UniqueId").Text()
	}
	host, err := os.Hostname()
	testkit.Check(t, err)

	for _, file := range []string{"cfn-init-data", "user-data"} {
		first := idOf(file, `{"server": 1}`)

		testkit.Equal(t, "it starts with the host name", strings.HasPrefix(first, host+"-"), true)
		testkit.Equal(t, "the same server's", idOf(file, `{"server": 1}`), first)
		testkit.Equal(t, "another server's is the same", idOf(file, `{"server": 2}`) == first, false)
	}
}

func TestASignalIsTriedAgainUntilItIsRefused(t *testing.T) {
	var requests atomic.Int32
	url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := http.StatusNotFound
		if requests.Add(1) == 1 {
			status = http.StatusServiceUnavailable
		}
		w.WriteHeader(status)
	}), nil)

	err := newGuest(t).applier().Signal(t.Context(), signal.Wait{URL: url, Token: "token"}, "")

	testkit.Equal(t, "undelivered", errors.Is(err, results.ErrUndelivered), true)
	testkit.Equal(t, "requests", requests.Load(), 2)
}

func TestNotifyTakesAnObjectOrNothing(t *testing.T) {
	for input, want := range map[string]string{
		`{"a": 1}`:          " {\"a\":1}\n",
		" \n":               " {}\n",
		"{\"a\": \"\xff\"}": " {\"a\":\"\\ufffd\"}\n",
		`[]`:                "",
	} {
		url, seen := recordSignals(t)
		g := newGuest(t)
		a := g.applier()

		d, err := a.ReadDeployment(testkit.Write(t, g.dir+"/marker.json", heatsim.Deployment(url, "step", "")))
		testkit.Check(t, err)
		err = a.Notify(t.Context(), d, []byte(input))

		testkit.Equal(t, input+" is an error", err != nil, want == "")
		testkit.Equal(t, "signal", seen.String(), want)
	}
}

func TestNotifySaysThatNoSignalIsWanted(t *testing.T) {
	g := newGuest(t)

	testkit.Check(t, g.applier().Notify(t.Context(), deployment.New(testkit.JSON(t, `{"id": "a"}`)), nil))

	testkit.Contains(t, g.logged.String(), "wants no signal")
}
