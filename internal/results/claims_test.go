package results_test

import (
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// useStandInTools has a program that does nothing stand in for Ansible and Puppet, and returns its path.
func (r *rig) useStandInTools() string {
	tool := testkit.Write(r.t, r.dir+"/tool", "#!/bin/sh\n")
	r.Env = []string{
		"PATH=" + r.dir,
		"HEAT_ANSIBLE_CMD=" + tool,
		"HEAT_PUPPET_CMD=" + tool,
		"HEAT_PUPPET_HIERA_DATADIR=" + r.dir + "/heat-config/hiera",
	}

	return tool
}

// forTool returns a config for the deployment "web", whose text and input hold secret-ID.
func forTool(group, id string) string {
	return item(id, "# secret-"+id, `"name": "web", "options": {"enable_hiera": true}, "group": "`+group+`"`,
		inputs(input("password", "secret-"+id)))
}

func TestAGroupsFilesLeaveWithTheirConfig(t *testing.T) {
	for _, group := range []string{"ansible", "puppet"} {
		r := newRig(t)
		tool := r.useStandInTools()
		theirs := testkit.Write(t, r.dir+"/heat-config/heat-config-"+group+"/theirs.pp", "")

		r.run(0, 1, forTool(group, "a"))
		testkit.Equal(t, "status", r.statuses(), "0")

		// A second run that writes nothing does not make the first one's files be forgotten.
		testkit.Check(t, os.Remove(r.Marker("a")))
		testkit.Check(t, os.Remove(tool))
		r.run(0, 1, forTool(group, "a"))

		r.run(0, 1)
		_, contents := r.disk()
		testkit.Lacks(t, contents, "secret-a")
		testkit.Equal(t, "heat-agents' file stays", exists(theirs), true)
	}
}

func TestHieraDataBelongsToTheConfigThatWroteItLast(t *testing.T) {
	r := newRig(t)
	r.useStandInTools()
	path := r.dir + "/heat-config/hiera/heat_config_web.json"
	signals := 0
	add := func(items ...string) {
		r.elapsed += time.Second
		signals++
		r.run(0, signals, items...)
	}

	add(forTool("puppet", "a"))
	add(forTool("puppet", "b"))
	testkit.Contains(t, testkit.Read(t, path), "secret-b")

	add(forTool("puppet", "b"), forTool("puppet", "c"))
	r.run(0, signals, forTool("puppet", "b"))
	testkit.Equal(t, "the data of a config that was rolled back stays", exists(path), false)

	r.run(0, signals)
	testkit.Write(t, path, "another's")
	r.run(0, signals)
	testkit.Equal(t, "a later file of that name", testkit.Read(t, path), "another's")
}

func TestAMissingToolIsAwaitedWhileCloudInitRuns(t *testing.T) {
	r := newRig(t)
	testkit.Check(t, os.Remove(r.useStandInTools()))
	r.startCloudInit()

	r.run(1, 0, forTool("ansible", "a"))

	r.useStandInTools()
	r.run(0, 1, forTool("ansible", "a"))
	testkit.Equal(t, "status", r.statuses(), "0")
}
