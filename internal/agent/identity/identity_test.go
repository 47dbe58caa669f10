package identity_test

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/identity"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheAgentAndTheCFNToolsAgree(t *testing.T) {
	const boot = `{"os-collect-config": {"request": {"metadata_url": "http://127.0.0.1:1/original"}}}`
	same := heatsim.UserData("", boot)

	// Each boot is an id and the user_data that came with it.
	for name, c := range map[string]struct {
		boots  [][2]string
		isCopy bool
	}{
		"the same id":                     {boots: [][2]string{{"i-original", ""}}},
		"no real id":                      {boots: [][2]string{{"iid-datasource-none", ""}}},
		"a new id and the same user_data": {boots: [][2]string{{"i-renamed", same}, {"iid-datasource-none", ""}}},
		"a snapshot":                      {boots: [][2]string{{"i-copy", ""}}, isCopy: true},
		"and then no real id":             {boots: [][2]string{{"i-copy", ""}, {"nocloud", ""}}, isCopy: true},
		"the id before the user_data":     {boots: [][2]string{{"i-copy", same}, {"i-copy", ""}}, isCopy: true},
	} {
		dir := t.TempDir()
		cfg := &config.Config{InstanceIDFile: dir + "/id"}
		cfg.CFNTools.CacheDir = dir + "/cfn"
		cfg.CFNTools.DataDir = dir
		log, _ := testkit.Log()
		store := cache.Cache{Dir: dir + "/cache", Log: log}
		reader := func() userdata.Reader {
			return userdata.Reader{Places: userdata.Places{Files: []string{dir + "/user-data"}}}
		}

		var history identity.History
		for _, each := range append([][2]string{{"i-original", same}}, c.boots...) {
			testkit.Write(t, cfg.InstanceIDFile, each[0])
			testkit.Write(t, dir+"/user-data", each[1])

			history = identity.Read(cfg, store).Compare(testkit.JSON(t, boot).Get(config.MetadataKey), reader)
			testkit.Check(t, history.Record(t.Context(), jsondoc.Value{}))
			testkit.Check(t, history.RecordCFNCache())
		}

		for what, err := range map[string]error{
			"the boot metadata": history.CheckBoot(),
			"a copy of it":      history.CheckFile("/anywhere", testkit.JSON(t, boot)),
			"cfn-init's cache":  history.CheckFile(dir+"/cfn/last_metadata", jsondoc.NewObject()),
		} {
			testkit.Equal(t, fmt.Sprintf("%s: %s is refused", name, what), err != nil, c.isCopy)
		}
	}
}
