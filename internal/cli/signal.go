package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

const tokenVariable = "OS_SIGNAL_TOKEN"

func (a *app) notifyCommand() *cobra.Command {
	return a.withSettings(&cobra.Command{
		Use:   "notify [flags] CONFIG.json",
		Short: "Send one deployment's result, read from standard input",
		Long: `Signal the deployment in CONFIG.json with the JSON object on standard input, or with an empty one
if there is none. Called by the name heat-config-notify, the program does just this.

It exits 3 if the signal was refused, or could not be sent by the deadline.`,
		Args: exactly(1, "one argument, the deployment's JSON file"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.notify(cmd.Context(), args[0]) },
	}, only("tls.", "deploy.timeout", "DEFAULT.deadline"))
}

func (a *app) notify(ctx context.Context, path string) error {
	cfg, err := a.loadForHelper()
	if err != nil {
		return err
	}
	data, err := textfile.Read(path, cfg.MaxMetadataSize)
	if err != nil {
		return err
	}
	deployment, err := source.ParseObject(path, textfile.Decode(data))
	if err != nil {
		return err
	}
	result := jsondoc.NewObject()
	if !command.IsTerminal(a.Stdin) {
		if data, err = a.readStdin(ctx, cfg.MaxMetadataSize); err == nil && len(bytes.TrimSpace(data)) > 0 {
			result, err = source.ParseObject("the result on standard input", bytes.ToValidUTF8(textfile.Decode(data), []byte("\uFFFD")))
		}
		if err != nil {
			return err
		}
	}
	target := notify.TargetOf(deployment)
	if !target.Wanted() {
		a.log.Info("the deployment wants no signal")
		return nil
	}
	return a.send(ctx, cfg, func(ctx context.Context, s notify.Sender) error { return s.Result(ctx, target, result) })
}

// readStdin reads to the end, or gives up when a signal ends ctx. The process then exits, so the
// reader is not waited for.
func (a *app) readStdin(ctx context.Context, limit int64) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = textfile.ReadAll(a.Stdin, limit)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("standard input: %w", err)
		}
		return data, nil
	}
}

// send keeps trying one signal until the deadline.
func (a *app) send(ctx context.Context, cfg *config.Config, signal func(context.Context, notify.Sender) error) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(cfg.Deadline, 5*cfg.Deploy.Timeout).Duration())
	defer cancel()
	ctx = retry.With(ctx, retry.For(cmp.Or(cfg.Deadline, cfg.Deploy.Timeout).Duration(), 10*time.Second))
	if err := signal(ctx, a.wire(cfg, false, nil).sender()); err != nil {
		return &exit{exitSourceFailed, fmt.Errorf("the signal was not delivered: %w", err)}
	}
	a.noteSignal(cfg)
	return nil
}

type signalFlags struct {
	notify.Wait
	status, success, tokenFile string
	failure                    bool
	exitCode                   int
}

func (a *app) signalCommand() *cobra.Command {
	var f signalFlags
	cmd := &cobra.Command{
		Use:   "signal [flags] URL",
		Short: "Signal a wait condition handle",
		Long: `Signal an AWS or a Swift handle at its signed URL, or a native handle at its endpoint attribute with
its token attribute. The signal is a success unless a flag says otherwise.

It exits 3 if the signal was refused, or could not be sent by the deadline.`,
		Example: `  ./install.sh; os-collect-config signal --exit-code $? "$handle_url"
  ` + tokenVariable + `=$token os-collect-config signal --data ready "$endpoint"`,
		Args: exactly(1, "one argument, the handle's URL"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.signal(cmd.Context(), args[0], f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.status, "status", "success", "The outcome: success or failure.")
	flags.BoolVar(&f.failure, "failure", false, "Signal a failure.")
	flags.StringVarP(&f.success, "success", "s", "true", "The outcome as cfn-signal takes it: true or false.")
	flags.IntVarP(&f.exitCode, "exit-code", "e", 0, "Signal a failure unless this is 0.")
	flags.StringVarP(&f.Reason, "reason", "r", "", "Why, for the stack's events.")
	flags.StringVarP(&f.ID, "id", "i", "", "What tells this signal from others. (default the host's name for an AWS handle, else a new one)")
	flags.StringVarP(&f.Data, "data", "d", "", "Text for the wait condition's data attribute.")
	flags.StringVar(&f.tokenFile, "token-file", "", "A file that holds a native handle's token. "+tokenVariable+" gives it too.")
	flags.StringVar(&f.Token, "token", "", "The token itself, which other users can then see in the list of processes.")
	return a.withSettings(cmd, only("tls.", "deploy.timeout", "DEFAULT.deadline"))
}

func (a *app) signal(ctx context.Context, url string, f signalFlags) error {
	success, isBool := config.ParseBool(f.success)
	status := strings.ToLower(f.status)
	if !isBool || status != "success" && status != "failure" {
		return usage("--status takes success or failure, and --success takes true or false")
	}
	f.URL, f.Success = strings.TrimSpace(url), success && status == "success" && !f.failure && f.exitCode == 0
	if _, err := transport.ParseURL(f.URL); err != nil {
		return usage("%w", err)
	}
	cfg, err := a.loadForHelper()
	if err != nil {
		return err
	}
	if f.exitCode != 0 {
		f.Reason = cmp.Or(f.Reason, fmt.Sprintf("Exit code %d", f.exitCode))
	}
	if f.tokenFile != "" {
		data, err := textfile.Read(f.tokenFile, 1<<20)
		if f.Token = strings.TrimSpace(string(textfile.Decode(data))); err != nil || f.Token == "" {
			return fmt.Errorf("--token-file: %w", cmp.Or(err, errors.New(f.tokenFile+" is empty")))
		}
	}
	if f.Token = cmp.Or(f.Token, strings.TrimSpace(a.getenv(tokenVariable))); redact.Printable(f.Token) != f.Token {
		return errors.New("the token holds a line break or another control character")
	}
	f.Host, _ = os.Hostname() // without one, the signal gets a random id
	return a.send(ctx, cfg, func(ctx context.Context, s notify.Sender) error { return s.Wait(ctx, f.Wait) })
}
