package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// TokenVariable may hold a native wait condition handle's token.
const TokenVariable = "OS_SIGNAL_TOKEN"

// ReadDeployment reads a deployment's JSON file, such as its marker.
func (a *Applier) ReadDeployment(path string) (deployment.Deployment, error) {
	data, err := textfile.Read(path, a.cfg.MaxMetadataSize)
	if err != nil {
		return deployment.Deployment{}, err
	}

	value, err := source.ParseObject(path, textfile.Decode(data))

	return deployment.New(value), err
}

// Notify signals d with the JSON object in input, or with an empty one if input is blank.
func (a *Applier) Notify(ctx context.Context, d deployment.Deployment, input []byte) error {
	result, err := parseResult(input)
	if err != nil {
		return err
	}

	if !signal.TargetOf(d).Wanted() {
		a.Log.Info("the deployment wants no signal")

		return nil
	}

	// A cache that cannot be read must not keep a result from Heat.
	list, _ := results.LoadList(a.givenFiles())
	if err := a.checkOwner(a.OwnerCheck(ctx, a.settings)); err != nil {
		return err
	}

	client := a.client(list)
	defer client.Stop()

	ctx, cancel := a.withDeadline(ctx)
	defer cancel()

	return client.Notify(ctx, d, result, a.retryTime())
}

func parseResult(input []byte) (jsondoc.Value, error) {
	if len(bytes.TrimSpace(input)) == 0 {
		return jsondoc.NewObject(), nil
	}

	text := bytes.ToValidUTF8(textfile.Decode(input), []byte("\uFFFD"))

	return source.ParseObject("the result on standard input", text)
}

// Signal signals a wait condition handle. Its token, if wait has none, is the one in tokenFile or in
// TokenVariable.
func (a *Applier) Signal(ctx context.Context, wait signal.Wait, tokenFile string) error {
	if tokenFile != "" {
		token, err := readToken(tokenFile)
		if err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		wait.Token = token
	}

	wait.Token = cmp.Or(wait.Token, strings.TrimSpace(a.Env.Get(TokenVariable)))
	if redact.Printable(wait.Token) != wait.Token {
		return errors.New("the token holds a line break or another control character")
	}

	wait.Server = a.serverID()

	ctx, cancel := a.withDeadline(ctx)
	defer cancel()

	if err := a.sender().Wait(retry.With(ctx, retry.For(a.retryTime(), 10*time.Second)), wait); err != nil {
		return fmt.Errorf("%w: %w", results.ErrUndelivered, err)
	}

	client := results.NewClient(optionsOf(a.Program, a.cfg), results.List{})
	defer client.Stop()
	client.NoteSignal(ctx)

	return nil
}

func readToken(path string) (string, error) {
	data, err := textfile.Read(path, 1<<20)
	if err != nil {
		return "", err
	}

	token := strings.TrimSpace(string(textfile.Decode(data)))
	if token == "" {
		return "", errors.New(path + " is empty")
	}

	return token, nil
}

// serverID returns the same each time on one server, and differs between servers that share a host
// name. It returns "" if nothing tells them apart, and each signal then gets a new id.
func (a *Applier) serverID() string {
	files := slices.Concat(machine.IdentityFiles(), a.cfg.HeatLocal, a.cfg.TLS.UserData)
	identity := machine.Identity(files)
	if identity == "" {
		return ""
	}

	host, _ := os.Hostname() // it is only there for whoever reads the handle's data

	return strings.TrimPrefix(host+"-"+identity, "-")
}

// retryTime returns how long a passing fault of a signal is retried.
func (a *Applier) retryTime() time.Duration {
	return cmp.Or(a.cfg.Deadline, a.cfg.Deploy.Timeout).Duration()
}

func (a *Applier) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(a.cfg.Deadline, 5*a.cfg.Deploy.Timeout).Duration())
}
