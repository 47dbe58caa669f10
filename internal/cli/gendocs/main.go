// Command gendocs writes the manual pages and shell completions, laid out as under /usr/share.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/oscollectconfig/os-collect-config/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs FOLDER")
	}
	dir := os.Args[1]
	root := cli.Command()

	if err := writeCompletions(dir, root); err != nil {
		log.Fatal(err)
	}
	if err := writeManuals(dir, root); err != nil {
		log.Fatal(err)
	}
}

func writeCompletions(dir string, root *cobra.Command) error {
	const withDescriptions = true

	var bash, zsh, fish bytes.Buffer
	err := errors.Join(
		root.GenBashCompletionV2(&bash, withDescriptions),
		root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, withDescriptions),
	)
	if err != nil {
		return err
	}

	return errors.Join(
		write(dir, "bash-completion/completions/os-collect-config", bash.Bytes()),
		write(dir, "zsh/site-functions/_os-collect-config", zsh.Bytes()),
		write(dir, "fish/vendor_completions.d/os-collect-config.fish", fish.Bytes()),
	)
}

// writeManuals writes the page of cmd, and those of all the commands under it.
func writeManuals(dir string, cmd *cobra.Command) error {
	page, err := zippedManual(cmd)
	if err != nil {
		return err
	}

	name := strings.ReplaceAll(cmd.CommandPath(), " ", "-")
	if err := write(dir, "man/man8/"+name+".8.gz", page); err != nil {
		return err
	}

	for _, sub := range cmd.Commands() {
		if !sub.IsAvailableCommand() && !sub.IsAdditionalHelpTopicCommand() {
			continue
		}
		if err := writeManuals(dir, sub); err != nil {
			return err
		}
	}

	return nil
}

func zippedManual(cmd *cobra.Command) ([]byte, error) {
	cmd.DisableAutoGenTag = true
	header := &doc.GenManHeader{Section: "8", Source: "os-collect-config", Manual: "System Manager's Manual"}

	var page bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&page, gzip.BestCompression) // the level is valid
	if err := doc.GenMan(cmd, header, zipped); err != nil {
		return nil, err
	}
	if err := zipped.Close(); err != nil {
		return nil, err
	}

	return page.Bytes(), nil
}

func write(dir, name string, contents []byte) error {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}

	return os.WriteFile(path, contents, 0o644)
}
