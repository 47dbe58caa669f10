//go:build bench

package bench

import (
	"fmt"
	"net/http"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func collectRows() []row {
	by := func(collector string, usual int, units string, serve func(*scene, int) (section string)) row {
		prepare := func(s *scene, size int) contest {
			s.poll(collector, serve(s, size))

			return contest{
				ours:   "os-collect-config --one-time " + collector,
				theirs: harness.PythonAgent + " --one-time " + collector,
				check:  `grep -q "node-$n\.example" cache/*.json.last`,
			}
		}

		name := "`collect` by " + collector

		return row{name: name, usual: usual, units: units, beside: pythonAgent, prepare: prepare}
	}

	return []row{
		by("cfn", 200, "hosts", serveCFN),
		by("heat", 200, "hosts", serveHeat),
		by("zaqar", 200, "hosts", serveZaqar),
		by("request", 200, "hosts", serveTempURL),
		by("ec2", 20, "keys", serveEC2),
		by("heat_local", 200, "hosts", writeBootMetadata),
		by("local", 5, "files", writeLocalData),
	}
}

// inventory returns metadata that describes n hosts, in about 200 bytes each.
func inventory(n int) string {
	const host = `{"name": "node-~.example", "port": ~, "weight": 0.~5, "enabled": true, "rack": null, ` +
		`"roles": ["compute", "storage"], "motd": "Café <~>\n\"managed by Heat\"", "nic": {"mtu": 1500, "vlan": ~}}`

	return `{"db": {"host": "db.example", "port": 5432}, "hosts": [` + repeat(n, host, ", ") + `]}`
}

func answerJSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Subject-Token", "token")
		testkit.Answer(status, body)(w, r)
	}
}

func serveCFN(s *scene, n int) string {
	s.heat.SetMetadata(inventory(n))

	return testkit.Section(s.heat.URL) + "ca_certificate = @/certs/ca.pem\n"
}

// serveKeystone gives the full token that Python's clients need, and returns the section of collector.
func serveKeystone(s *scene, collector string) string {
	const token = `{"token": {"methods": ["password"], "issued_at": "2026-01-01T00:00:00Z",
		"expires_at": "2099-01-01T00:00:00Z", "user": {"id": "user", "name": "user", "domain": {"id": "default"}},
		"project": {"id": "project", "name": "project", "domain": {"id": "default"}}, "catalog": [
		{"type": "orchestration", "endpoints": [{"interface": "public", "url": "%[1]s/heat"}]},
		{"type": "messaging", "endpoints": [{"interface": "public", "url": "%[1]s/zaqar"}]}]}}`
	const version = `{"version": {"id": "v3.14", "status": "stable", "links": [{"rel": "self", "href": "%s/v3"}]}}`

	s.mux.Handle("GET /v3", answerJSON(http.StatusOK, fmt.Sprintf(version, s.plainURL)))
	s.mux.Handle("POST /v3/auth/tokens", answerJSON(http.StatusCreated, fmt.Sprintf(token, s.plainURL)))

	cloud := testkit.Cloud{URL: s.plainURL + "/v3"}

	return cloud.Section(collector)
}

func serveHeat(s *scene, n int) string {
	s.mux.Handle("/heat/", answerJSON(http.StatusOK, `{"metadata": `+inventory(n)+`}`))

	return serveKeystone(s, "heat")
}

// serveZaqar has one message, which the Python agent pops, and ours lists and then deletes.
func serveZaqar(s *scene, n int) string {
	const page = `{"links": [], "messages": [{"id": "1", "href": "/v2/queues/q/messages/1", "ttl": 3600, "age": 1,
		"body": %s}]}`

	s.mux.Handle("/zaqar/", answerJSON(http.StatusNoContent, ""))
	s.mux.Handle("/zaqar/{version}/queues/q/messages", answerJSON(http.StatusOK, fmt.Sprintf(page, inventory(n))))

	return serveKeystone(s, "zaqar")
}

func serveTempURL(s *scene, n int) string {
	s.mux.Handle("/swift/object", answerJSON(http.StatusOK, inventory(n)))

	return "[request]\nmetadata_url = " + s.plainURL + "/swift/object?temp_url_sig=signature\n"
}

func serveEC2(s *scene, n int) string {
	s.mux.Handle("/meta-data/{$}", testkit.Answer(http.StatusOK, repeat(n, "node-~", "\n")))
	s.mux.HandleFunc("/meta-data/{key}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.PathValue("key"), ".example")
	})
	s.Write("os-collect-config.conf.d/10-ec2.conf", "[ec2]\nmetadata_url = "+s.plainURL+"/meta-data\n")

	return ""
}

func writeBootMetadata(s *scene, n int) string {
	s.Write("cfn-init-data", inventory(n))

	return ""
}

func writeLocalData(s *scene, n int) string {
	s.writeEach(n, "local-data/part-~", `{"name": "node-~.example", "hosts": [`+repeat(50, `{"port": ~}`, ", ")+`]}`)
	s.shell("chmod 600 local-data/*")

	return ""
}
