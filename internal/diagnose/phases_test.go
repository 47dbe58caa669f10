package diagnose

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAScriptThatIsSkippedIsNamed(t *testing.T) {
	const script = "#!/bin/sh\n"

	for _, c := range []struct{ name, contents, want string }{
		{name: "configure.d/10-web.sh", contents: script, want: `10-web.sh" is skipped for its name`},
		{name: "error.d/10 tell", contents: script, want: `10 tell" is skipped for its name`},
		{name: "migration.d/10-web", contents: "true", want: "10-web is skipped, since it is not executable"},
		{name: "configure.d/10-web", contents: script},
		{name: "configure.d/10-web.dpkg-old", contents: script},
		{name: "configure.d/README", contents: "text"},
	} {
		im := newImage(t)
		im.Command = "os-collect-config refresh"
		im.write(refresh.DefaultBase+"/"+c.name, c.contents)

		var messages []string
		for _, finding := range im.Check() {
			if finding.Code == problem.RefreshSkipped {
				messages = append(messages, finding.Message)
			}
		}

		testkit.Equal(t, c.name+" is named", len(messages) > 0, c.want != "")
		testkit.Contains(t, fmt.Sprint(messages), c.want)
	}
}
