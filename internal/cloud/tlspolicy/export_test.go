package tlspolicy_test

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestABundleHasTheSystemsCAsAndOurs(t *testing.T) {
	system := newCA(t, "System").PEM()
	ours := newCA(t, "Ours").PEM()

	tests := map[string]struct {
		options tlspolicy.Options
		want    string
		adds    bool
	}{
		"none of ours":    {options: tlspolicy.Options{Loaders: []string{"system"}}, want: system},
		"one that it has": {options: tlspolicy.Options{CAFile: file(t, system)}, want: system},
		"a configured one": {
			options: tlspolicy.Options{CAFile: file(t, ours+system)},
			want:    system + ours,
			adds:    true,
		},
		"a source's own": {
			options: tlspolicy.Options{ExtraCAFiles: []string{file(t, ours)}},
			want:    system + ours,
			adds:    true,
		},
		"a discovered one": {
			options: tlspolicy.Options{Loaders: []string{"system", "user_data"}, UserData: userDataOf(t, ours)},
			want:    system + ours,
			adds:    true,
		},
		"whatever else is wrong": {
			options: tlspolicy.Options{
				CAFile:     file(t, ours),
				CertFile:   "/nonexistent/client.crt",
				CRLFile:    "/nonexistent/crl",
				InsecureBy: "a setting",
			},
			want: system + ours,
			adds: true,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			// OpenSSL could not read this as a bundle.
			test.options.Getenv = systemBundle(file(t, asDER(system)))

			sources, err := tlspolicy.NewExporter(test.options).Sources(t.Context(), "")
			bundle, adds := sources.Build()
			testkit.Check(t, err)
			testkit.Equal(t, "bundle", string(bundle), test.want)
			testkit.Equal(t, "adds", adds, test.adds)
		})
	}
}

func TestABundleWithoutOurCAsStillHasTheSystems(t *testing.T) {
	system := newCA(t, "System").PEM()
	opts := tlspolicy.Options{CAFile: "/nonexistent/ca.pem", Getenv: systemBundle(file(t, system))}

	sources, err := tlspolicy.NewExporter(opts).Sources(t.Context(), "")
	bundle, adds := sources.Build()
	testkit.Problem(t, err, problem.CAUnreadable)
	testkit.Equal(t, "bundle", string(bundle), system)
	testkit.Equal(t, "adds", adds, false)
}
