package userdata

import (
	"path"
	"slices"
	"strings"
)

// This file says what the usual commands of a script do with text, for a flow.

func isOneOf(word, list string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}

	return false
}

func isShell(program string) bool { return isOneOf(path.Base(program), "sh bash dash ash ksh zsh") }

// execute follows one command, and returns what it writes to standard output.
func (f *flow) execute(c simpleCommand, piped []string) []string {
	input := slices.Concat(piped, c.given, f.readAll(c.reads))
	f.spend(len(input))

	var output []string
	switch words := f.skipPrefixes(c.words); {
	case len(words) > 0:
		output = f.runProgram(words[0], words[1:], input)
	case len(c.words) == 0 || isOneOf(c.words[0], "} done fi esac"):
		// This is the end of a group, whose input and output are those of all its commands.
		f.escaped = append(f.escaped, input...)
		if c.pipes || len(c.writes)+len(c.appends) > 0 {
			output = []string{unknown}
		}
	}

	for _, name := range c.writes {
		f.write(name, output, false)
	}
	for _, name := range c.appends {
		f.write(name, output, true)
	}
	if len(c.writes)+len(c.appends) > 0 {
		return nil
	}

	return output
}

// skipPrefixes takes in the keywords, wrappers and assignments before a command's name, and returns the rest.
func (f *flow) skipPrefixes(words []string) []string {
	const transparent = "then else elif do ! { } sudo env exec command time export local readonly declare typeset"

	for i, word := range words {
		name, value, assigns := strings.Cut(word, "=")

		switch {
		case isOneOf(word, "if while until"):
			f.conditions++
		case isOneOf(word, "for case"):
			f.conditions++

			return words[i:]
		case isOneOf(word, "fi done esac"):
			f.conditions = max(f.conditions-1, 0)
		case isOneOf(word, transparent), i > 0 && strings.HasPrefix(word, "-"):
		case assigns && !strings.ContainsAny(name, "/ \n-"):
			f.assign(name, value)
		default:
			return words[i:]
		}
	}

	return nil
}

func (f *flow) runProgram(program string, args, input []string) (output []string) {
	const (
		inert = `chmod chown chgrp restorecon mkdir rmdir rm touch test [ [[ : true false case set exit return
			curl wget update-ca-certificates update-ca-trust c_rehash systemctl logger`
		filters = "cat base64 gunzip gzip zcat sed tr awk head tail grep fold dos2unix envsubst"
	)

	switch name := path.Base(program); {
	case name == "-----BEGIN":
		// The script reads its own text, or has not been understood.
		f.isLost = true
	case isOneOf(name, inert):
		return nil
	case isOneOf(name, "echo printf"):
		return args
	case isOneOf(name, filters):
		return slices.Concat(input, f.readOperands(args))
	case isOneOf(name, "cp mv ln install rsync"):
		f.copyFiles(args, input)
	case isOneOf(name, "tee openssl dd"):
		return f.convert(name, args, input)
	case name == "trust" && slices.Contains(args, "anchor") && !slices.Contains(args, "--remove"):
		f.installed = append(f.installed, slices.Concat(input, f.readOperands(args))...)
	case name == "mktemp":
		return []string{f.temporaryName()}
	case isOneOf(name, "cd pushd") && len(args) > 0:
		f.dir = f.resolve(args[len(args)-1])
	case name == "read" && len(args) > 0 && len(input) > 0:
		f.assign(args[len(args)-1], strings.Join(input, "\n"))
	case isShell(name), isOneOf(name, "eval source . su"):
		return f.runShell(args, input)
	default:
		return f.runUnknown(program, args, input)
	}

	return nil
}

func (f *flow) readAll(names []string) []string {
	var texts []string
	for _, name := range names {
		texts = append(texts, f.read(name)...)
	}

	return texts
}

// readOperands is readAll for a command that passes on what it reads, even from a file of unknown name.
func (f *flow) readOperands(names []string) []string {
	texts := f.readAll(names)
	if slices.ContainsFunc(names, isUnknown) {
		texts = append(texts, unknown)
	}

	return texts
}

func (f *flow) copyFiles(args, input []string) {
	var operands []string
	target := ""
	for i := 0; i < len(args); i++ {
		dir, namesTarget := strings.CutPrefix(args[i], "--target-directory=")

		switch {
		case namesTarget:
			target = dir
		case isOneOf(args[i], "-t -Dt") && i+1 < len(args):
			i++
			target = args[i]
		case isOneOf(args[i], "-m -Dm -o -g"):
			i++
		case !strings.HasPrefix(args[i], "-"):
			operands = append(operands, args[i])
		}
	}

	if target == "" && len(operands) > 1 {
		target = operands[len(operands)-1]
		operands = operands[:len(operands)-1]
	}

	// There is no telling whether the target is a folder, so it is taken for both.
	f.write(target, slices.Concat(input, f.readOperands(operands)), false)
	for _, source := range operands {
		f.write(target+"/"+path.Base(source), f.read(source), false)
	}
}

// convert follows a program that names its output files in its arguments.
func (f *flow) convert(program string, args, input []string) (output []string) {
	var sources, targets []string
	for i, arg := range args {
		key, value, _ := strings.Cut(arg, "=")

		switch {
		case program == "tee" && !strings.HasPrefix(arg, "-"), i > 0 && args[i-1] == "-out":
			targets = append(targets, arg)
		case i > 0 && args[i-1] == "-in":
			sources = append(sources, arg)
		case key == "of":
			targets = append(targets, value)
		case key == "if":
			sources = append(sources, value)
		}
	}

	output = slices.Concat(input, f.readOperands(sources))
	for _, target := range targets {
		f.write(target, output, slices.Contains(args, "-a"))
	}

	if program == "tee" || len(targets) == 0 {
		return output
	}

	return nil
}

// runShell follows a shell that is given commands as its input, in a file, or after -c.
func (f *flow) runShell(args, input []string) (output []string) {
	f.escaped = append(f.escaped, input...)

	for _, script := range slices.Concat(args, f.readAll(args), input) {
		f.spend(len(script))
		output = append(output, f.runScript(script)...)
	}

	return output
}

// runUnknown follows any other command, which may do anything with what it is given.
func (f *flow) runUnknown(program string, args, input []string) (output []string) {
	given := slices.Concat([]string{program}, args, input, f.readAll(args))
	f.escaped = append(f.escaped, given...)

	if slices.ContainsFunc(args, f.isTrustStore) {
		f.installed = append(f.installed, unknown)
	}

	interpreter := strings.TrimRight(path.Base(program), "0123456789.")
	if isOneOf(interpreter, "python perl ruby node") {
		for _, text := range given {
			f.spend(len(text))
			f.runOpaque(text)
		}
	}

	return []string{unknown}
}
