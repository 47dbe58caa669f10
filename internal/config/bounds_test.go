package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

func TestWhatTheMetadataSetsIsBounded(t *testing.T) {
	tests := []struct{ offer, name, want, warning string }{
		{offer: `{"polling_interval": 0.001}`, name: "DEFAULT.polling_interval", want: "1.0", warning: "too short"},
		{offer: `{"polling_interval": 1}`, name: "DEFAULT.polling_interval", want: "1.0"},
		{offer: `{"polling_interval": 3600}`, name: "DEFAULT.polling_interval", want: "3600.0"},
		{offer: `{"polling_interval": "3601"}`, name: "DEFAULT.polling_interval", want: "30.0", warning: "limit"},
		{offer: `{"splay": 3e8}`, name: "DEFAULT.splay", want: "0.0", warning: "limit of 3600"},
		{offer: `{"cfn": {"timeout": 1e-6}}`, name: "cfn.timeout", want: "1.0", warning: "too short"},
		{offer: `{"zaqar": {"timeout": 1e6}}`, name: "zaqar.timeout", want: "10.0", warning: "limit of 300"},
		{
			offer:   `{"cfn": {"path": [` + strings.Repeat(`"a.b", `, 16) + `"a.b"]}}`,
			name:    "cfn.path",
			warning: "more than 16 items",
		},
		{
			offer:   `{"heat": {"user_id": "` + strings.Repeat("x", 9000) + `"}}`,
			name:    "heat.user_id",
			warning: "longer than 8192 bytes",
		},
	}
	for _, test := range tests {
		offer, _ := jsondoc.Parse([]byte(test.offer))
		cfg, err := newLayers().Resolve(offer)

		got := strings.Join(cfg.Setting(test.name).value.get(), " ")
		if err != nil || got != test.want {
			t.Errorf("%.60s gives %.60q and %v, want %q", test.offer, got, err, test.want)
		}

		warning := problem.Describe(errors.Join(cfg.Warnings...))
		if (warning == "") != (test.warning == "") || !strings.Contains(warning, test.warning) {
			t.Errorf("%.60s warns %v, want %q", test.offer, warning, test.warning)
		}
	}
}

func TestEveryNumberThatTheMetadataCanSetHasBounds(t *testing.T) {
	for _, s := range Declared() {
		isNumber := s.Type() == secondsKind || s.Type() == integerKind
		if s.has(fromMetadata) && isNumber && s.bounds.most == 0 {
			t.Errorf("%s has no bounds", s.Name())
		}
	}
}
