package config

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// Collectors returns every collector's name, in the default order.
func Collectors() []string {
	return []string{"heat_local", "ec2", "cfn", "heat", "request", "local", "zaqar"}
}

// declare lists every setting. Its flag, key, variable, help and example all come from here.
func (c *Config) declare() []*Setting {
	return slices.Concat(
		section(Top, 0, c.loop()...),
		section(Top, inherited|python, c.logging()...),
		section("tls", inherited, c.tls()...),
		section("cfn", fromMetadata, c.cfn()...),
		section("heat", fromMetadata, append(login(&c.Heat.Login),
			text(&c.Heat.StackID, "stack_id", "The stack, as NAME/UUID.").is(python),
			text(&c.Heat.Resource, "resource_name", "The resource whose metadata is read.").is(python),
		)...),
		section("request", fromMetadata|python,
			text(&c.Request.URL, "metadata_url", "A URL that answers with the metadata, usually a Swift temporary URL.").url(),
			timeout(&c.Request.Timeout),
		),
		section("zaqar", fromMetadata, append(login(&c.Zaqar.Login),
			text(&c.Zaqar.Queue, "queue_id", "The queue that Heat posts the metadata to.").is(python),
			text(&c.Zaqar.CA, "ca_file", "The only CA that this source trusts: a file or a folder.").is(python|inherited|isPath),
			boolean(&c.Zaqar.Websockets, "use_websockets", "Also listen on a websocket, and fetch as soon as a message is posted.").is(python),
			boolean(&c.Zaqar.Validate, "ssl_certificate_validation", "Verify Keystone and Zaqar. Metadata cannot turn this off.").
				is(python|inherited|neverFromMetadata).or("true"),
		)...),
		section("ec2", python,
			text(&c.EC2.URL, "metadata_url", "The metadata service, used when there is no config drive.").url().
				or("http://169.254.169.254/latest/meta-data"),
			timeout(&c.EC2.Timeout),
		),
		section("heat_local", python,
			list(&c.HeatLocal, "path", "A file of boot metadata. If none exists, it is taken from user_data.").
				or("/var/lib/heat-cfntools/cfn-init-data"),
		),
		section("local", python,
			list(&c.Local, "path", "A folder whose files are each a JSON document.").or("/var/lib/os-collect-config/local-data"),
		),
		section("deploy", inherited, c.deploy()...),
		section("keystone", python,
			text(new(string), "cache_dir", "Accepted, and not used: the token is kept in memory.").flag("keystone-cache_dir"),
			integer(new(int64), "cache_ttl", "Accepted, and not used: the token is kept until it nears expiry.").
				flag("keystone-cache_ttl").or("1800"),
		),
	)
}

func (c *Config) loop() []*Setting {
	return []*Setting{
		text(&c.Command, "command", "The command to run with /bin/sh when the metadata changes.").is(python).short("c"),
		list(&c.Collectors, "collectors", "The sources to read, in order. They are also the command line's arguments.").
			is(fromMetadata | words).flag("").oneOf(Collectors()...).or(Collectors()...),
		text(&c.CacheDir, "cachedir", "The folder of the cache.").is(python | inherited | isPath).or("/var/lib/os-collect-config"),
		text(&c.BackupDir, "backup_cachedir", "A folder that gets a copy of the cache before each run of the command.").
			is(python).or("/var/run/os-collect-config"),
		seconds(&c.PollingInterval, "polling_interval", "The pause between polls at rest, and the longest of any other wait.").
			is(python | fromMetadata | inherited).short("i").or("30"),
		seconds(&c.MinPollingInterval, "min_polling_interval", "The pause at the start and after a change. It doubles up to polling_interval.").
			is(python | inherited).or("1"),
		seconds(&c.Splay, "splay", "The service waits a random time below this before its first poll.").is(python | fromMetadata).or("0"),
		seconds(&c.StartupWait, "startup_wait", "How long the first run of the command waits for a source that has not answered.").or("5"),
		seconds(&c.Deadline, "deadline", "When a one-shot run gives up on a source, a signal or the lock. With 0 it retries each for as long as its timeout.").or("0"),
		seconds(&c.CommandTimeout, "command_timeout", "End the command and its whole process group after this long. 0 means never.").or("0"),
		list(&c.DeploymentKeys, "deployment_key", "A list in the metadata whose items become files of their own (not for cfn).").
			is(python).or("deployments"),
		integer(&c.MaxMetadataSize, "max_metadata_size", "The largest reply or local file, in bytes or with KiB, MiB or GiB.").
			is(inherited | positive).or("64 MiB"),
		list(&c.ConfigDrive, "config_drive", "A device, image file or mount point that may be the config drive, or none.").
			is(inherited | mayBeNone | isPath).or(configdrive.DefaultDevices()...),
		text(&c.StatusDir, "status_dir", "Where the service answers the status command.").is(inherited | isPath).or("/run/os-collect-config-status"),
		boolean(&c.OneTime, "one_time", "Poll once, run the command if anything changed, and exit.").is(python),
		boolean(&c.Force, "force", "Poll once, run the command whether or not anything changed, and exit.").is(python),
		boolean(&c.Print, "print_only", "Print the metadata as JSON and exit. Nothing is written or consumed.").is(python).flag("print"),
		boolean(&c.PrintCacheDir, "print_cachedir", "Print the folder of the cache and exit.").is(python),
	}
}

func (c *Config) logging() []*Setting {
	return []*Setting{
		boolean(&c.Log.Debug, "debug", "Log each poll and retry. Secrets are still left out.").short("d"),
		text(&c.Log.File, "log_file", "Log to this file instead of standard error.").also("logfile"),
		text(&c.Log.Dir, "log_dir", "The folder of a relative log_file. Alone, it means os-collect-config.log there.").also("logdir"),
		text(&c.Log.DateFormat, "log_date_format", "The time in log lines, in strftime's notation.").or("%Y-%m-%d %H:%M:%S"),
		boolean(&c.Log.Watch, "watch_log_file", "Open log_file again when it is moved or removed."),
		boolean(&c.Log.Syslog, "use_syslog", "Log to syslog instead of standard error."),
		text(&c.Log.Facility, "syslog_log_facility", "The syslog facility.").or("LOG_USER"),
		boolean(&c.Log.Journal, "use_journal", "Log to the systemd journal instead of standard error."),
		boolean(&c.Log.JSON, "use_json", "Write each log line as a JSON object."),
		boolean(&c.Log.Stderr, "use_stderr", "Log to standard error as well as to a file, syslog or the journal.").is(newFlag),
		text(new(string), "log_config_append", "For the Python agent only: ignored, with a warning.").
			also("log-config", "log_config").is(pythonOnly),
		list(new([]string), "config_source", "For the Python agent only: ignored, with a warning.").is(pythonOnly | newFlag),
	}
}

func (c *Config) tls() []*Setting {
	t := &c.TLS
	return []*Setting{
		text(&t.CAFile, "ca_file", "The only CA to trust: a file or a folder. Unset, the CA is discovered.").is(isPath),
		list(&t.Trust, "trust", "Where CAs are discovered.").is(words|mayBeNone).
			oneOf("system", "dirs", "user_data", "none").or("system", "dirs", "user_data"),
		list(&t.CADirs, "ca_dirs", "A folder that the dirs loader reads, or none.").is(mayBeNone | isPath).or(trust.ConventionalDirs()...),
		list(&t.UserData, "user_data", "A file that holds the server's user_data, or none.").is(mayBeNone | isPath).or(userdata.DefaultFiles()...),
		text(&t.UserDataURL, "user_data_url", "Also look for CAs in the user_data at this URL. Whoever answers there is trusted.").url(),
		text(&t.CAURL, "ca_url", "Fetch the only CA to trust from this URL. It needs ca_fingerprint.").url(),
		text(&t.CAFingerprint, "ca_fingerprint", "The SHA-256 fingerprint of the CA at ca_url.").checked(fingerprint),
		text(&t.CertFile, "cert_file", "The client certificate, with its chain. Unset, it is /etc/os-collect-config/client.crt.").is(isPath),
		text(&t.KeyFile, "key_file", "The client certificate's key, if it is not in cert_file.").is(isPath),
		text(&t.CRLFile, "crl_file", "Certificate revocation lists: a file or a folder.").is(isPath),
		text(&t.Name, "server_name", "The name to ask for and to verify, in place of the URL's host."),
		text(&t.ExportBundle, "export_bundle", "Where to write the CA bundle for the command, or false for nowhere. Unset, it is in the cache."),
		boolean(&t.AllowCommonName, "allow_common_name", "Match a certificate that has no subject alternative name by its common name."),
		boolean(&t.Insecure, "insecure", "Do not verify servers. Anyone on the path can then run commands as root."),
	}
}

func (c *Config) cfn() []*Setting {
	f := &c.CFN
	return []*Setting{
		text(&f.URL, "metadata_url", "Heat's cfn API, usually ending in /v1/.").url().is(python),
		list(&f.Fallbacks, "fallback_url", "Another endpoint, tried when metadata_url does not answer.").url(),
		text(&f.Hint, "heat_metadata_hint", "A file that holds the API's address, used when metadata_url is unset.").
			is(python | isPath).or("/var/lib/heat-cfntools/cfn-metadata-server"),
		text(&f.CA, "ca_certificate", "The only CA that this source trusts: a file or a folder.").
			is(python | inherited | isPath).flag("cfn-ca_certificate"),
		text(&f.Stack, "stack_name", "The stack.").is(python),
		list(&f.Paths, "path", "What to read, as RESOURCE.Metadata[.KEY...]. Several are merged.").is(python).checked(cfnPath),
		text(&f.AccessKey, "access_key_id", "The access key.").is(python),
		text(&f.SecretKey, "secret_access_key", "The secret key.").is(python | secret),
		text(&f.SignatureVersion, "signature_version", "How to sign. auto is 4, and 2 behind a front end that drops the Authorization header.").
			oneOf("auto", "4", "2").or("auto"),
		list(&f.DeploymentKeys, "deployment_key", "A list in the metadata whose items become files of their own.").is(python).or("deployments"),
		timeout(&f.Timeout).is(python),
	}
}

func login(l *Login) []*Setting {
	return []*Setting{
		text(&l.AuthURL, "auth_url", "Keystone's URL, with or without a version.").url().is(python),
		text(&l.UserID, "user_id", "The user.").is(python),
		text(&l.Password, "password", "The user's password.").is(python | secret),
		text(&l.ProjectID, "project_id", "The project that the token is scoped to.").is(python),
		text(&l.Region, "region_name", "The endpoint's region. Unset, it is the first in the catalog.").is(python),
		text(&l.Interface, "interface", "The endpoint's interface, for signals too.").is(inherited).checked(catalogInterface).or("public"),
		timeout(&l.Timeout),
	}
}

func (c *Config) deploy() []*Setting {
	d := &c.Deploy
	return []*Setting{
		text(&d.Dir, "deployed_dir", "The folder of markers, results and logs. HEAT_CONFIG_DEPLOYED sets it too.").
			is(isPath).or("/var/lib/heat-config/deployed"),
		list(&d.HookDirs, "hooks_dir", "A folder of hooks, or none. HEAT_CONFIG_HOOKS is searched first.").is(mayBeNone|isPath).
			or("/usr/libexec/heat-config/hooks", "/var/lib/heat-config/hooks"),
		list(&d.IgnoreGroups, "ignore_groups", "A group of deployments that another program applies and signals.").is(words),
		text(&d.ScriptDir, "script_dir", "Where scripts are kept and run. Unset, it is heat-config-script beside deployed_dir.").
			is(isPath),
		text(&d.RunDir, "run_dir", "The folder of the list of deployments, of scripts' outputs, and of older markers.").
			is(isPath).or("/var/run/heat-config"),
		text(&d.CloudInitDir, "cloud_init_dir", "Where cloud-init shows that it is still running.").is(isPath).or("/run/cloud-init"),
		seconds(&d.CloudInitWait, "cloud_init_wait", "How long the service holds deployments while cloud-init is running. 0 means not at all.").
			or("1800"),
		text(&d.SystemdDir, "systemd_dir", "Where systemd shows that it is running, and that a shutdown is due.").
			is(isPath).or("/run/systemd"),
		seconds(&d.RunTimeout, "run_timeout", "End a deployment that has no timeout option after this long, and signal 124. 0 means never.").
			or("0"),
		text(&d.OnInterrupt, "on_interrupt", "What to do about a run that was cut short and has no on_interrupt option. Unset, it depends on the cause.").
			oneOf("fail", "rerun", "wait"),
		seconds(&d.InterruptGrace, "interrupt_grace", "How long a script that a power cut ended has to signal for itself, before it is failed.").
			or("600"),
		integer(&d.KeepResults, "keep_results", "How many deployments that Heat no longer lists keep their results and logs.").
			is(notNegative).or("20"),
		integer(&d.MaxLogSize, "max_log_size", "The most that one run's two logs hold together, in bytes or with KiB, MiB or GiB.").
			is(positive).or("64 MiB"),
		seconds(&d.Timeout, "timeout", "The time for one attempt to send a signal.").is(positive).or("30"),
	}
}

func timeout(target *Seconds) *Setting {
	return seconds(target, "timeout", "The time for one request: connecting, the handshake and the whole reply.").is(positive).or("10")
}
