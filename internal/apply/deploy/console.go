package deploy

import (
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// tell says on the console what has become of d's run, and why.
func (s *session) tell(d deployment.Deployment, what string, why error) {
	s.Tell(noticeOf(d, "run", what, why))
}

// tellOfFailure does so for a result that fails the stack. cause holds none of the script's output.
func (s *session) tellOfFailure(d deployment.Deployment, cause string) {
	s.tell(d, "failed", problem.New(problem.DeploymentFailed, "%s", cause).
		WithFix("read its output with `openstack stack failures list STACK`, correct it, and update the stack"))
}

// tellOfDelivery says that d's result has not reached Heat, or with nil that it has after all.
func (s *session) tellOfDelivery(d deployment.Deployment, why error) {
	what := "cannot be signalled"
	if why == nil {
		what = "has now been signalled"
	}

	s.Tell(noticeOf(d, "signal", what, why))
}

// tellIfStuck says why d is pending, if that will not pass by itself.
func (s *session) tellIfStuck(d deployment.Deployment, why error) {
	code := problem.CodeOf(why)
	if code == problem.DeploymentTied || code == problem.MarkersUnusable {
		s.tell(d, "is held", why)
	}
}

func noticeOf(d deployment.Deployment, aspect, what string, why error) logging.Notice {
	return logging.Notice{
		Kind:     "deployment",
		Name:     d.ID + " " + aspect,
		Headline: "deployment " + d.Name + " " + what,
		Err:      why,
	}
}
