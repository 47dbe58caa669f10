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
	root, dir := cli.Command(), os.Args[1]
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(
		root.GenBashCompletionV2(&bash, true), write(dir, "bash-completion/completions/os-collect-config", &bash),
		root.GenZshCompletion(&zsh), write(dir, "zsh/site-functions/_os-collect-config", &zsh),
		root.GenFishCompletion(&fish, true), write(dir, "fish/vendor_completions.d/os-collect-config.fish", &fish),
		writeManuals(dir, root),
	)
	if err != nil {
		log.Fatal(err)
	}
}

func writeManuals(dir string, cmd *cobra.Command) error {
	var page bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&page, gzip.BestCompression) // the level is valid
	cmd.DisableAutoGenTag = true
	err := errors.Join(
		doc.GenMan(cmd, &doc.GenManHeader{Section: "8", Source: "os-collect-config", Manual: "System Manager's Manual"}, zipped),
		zipped.Close(), write(dir, "man/man8/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".8.gz", &page),
	)
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			err = errors.Join(err, writeManuals(dir, sub))
		}
	}
	return err
}

func write(dir, name string, contents *bytes.Buffer) error {
	path := filepath.Join(dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, contents.Bytes(), 0o644))
}
