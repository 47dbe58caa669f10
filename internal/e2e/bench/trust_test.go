//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// caForms returns the ways to give a guest many CAs.
func caForms() []caForm {
	return []caForm{
		{name: "one bundle", give: func(g *guest.Guest, cas []string) {
			g.Write("certs/all.pem", strings.Join(cas, ""))
		}},
		{name: "a folder", give: func(g *guest.Guest, cas []string) {
			for i, ca := range cas {
				g.Write(fmt.Sprintf("certs/%d.pem", i), ca)
			}
		}},
		{name: "a cloud-config", give: func(g *guest.Guest, cas []string) {
			config := wrapEach(cas, "  - %[2]q\n")
			g.Write("user-data", heatsim.UserData("#cloud-config\nca_certs:\n  trusted:\n"+config, "{}"))
		}},
		{name: "a script", give: func(g *guest.Guest, cas []string) {
			script := wrapEach(cas, "cat >/usr/local/share/ca-certificates/%d.crt <<EOF\n%sEOF\n")
			g.Write("user-data", heatsim.UserData("#!/bin/sh\n"+script, "{}"))
		}},
	}
}

type caForm struct {
	name string
	give func(g *guest.Guest, cas []string)
}

// wrapEach puts each CA, after its number, into format.
func wrapEach(cas []string, format string) string {
	var text strings.Builder
	for i, ca := range cas {
		fmt.Fprintf(&text, format, i, ca)
	}

	return text.String()
}

// Work that is linear in the number of CAs takes at most ten times as long for ten times as many.
func BenchmarkManyCAs(b *testing.B) {
	const few, many = 500, 5000

	heat := testkit.NewHeat(b, "{}")
	cas := []string{heat.CA.PEM()}
	for len(cas) < many {
		cas = append(cas, testkit.Issue(b, pki.CA(fmt.Sprint("CA ", len(cas))), nil).PEM())
	}

	for _, form := range caForms() {
		var guests []*guest.Guest
		for _, count := range []int{few, many} {
			g := guest.New(
				b,
				harness.Binary(b),
				"[DEFAULT]\ncommand = true\ncollectors = cfn\n"+testkit.Section(heat.URL),
			)
			form.give(g, cas[:count])
			guests = append(guests, g)
		}

		cpu, peak := oneShots(b, 5, guests...)
		fmt.Printf("one shot, CAs in %-15s %d: %6.1f ms; %d: %6.1f ms (%.1f times), peak %.1f MiB\n",
			form.name+",", few, cpu[0], many, cpu[1], cpu[1]/cpu[0], peak[1])
	}
}

// The difference is small beside the noise, so this takes many more runs than BenchmarkOneShot.
func BenchmarkCAInUserData(b *testing.B) {
	heat := testkit.NewHeat(b, metadataOf(b, 10_000))
	ours := contestants(b, heat)[1:]

	cpu, _ := oneShots(b, 301, ours...)
	fmt.Printf("one shot, CA configured %.2f ms; in user_data %.2f ms (%.2f times)\n", cpu[0], cpu[1], cpu[1]/cpu[0])
}
