package config

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

const systemConsole = "/dev/console"

// declare lists every setting. Its flag, key, variable, help and example all come from here.
func (c *Config) declare() []*Setting {
	return slices.Concat(
		section(Top, 0, c.declareLoop()),
		section(Top, python, c.declareModes()),
		section(Top, inherited|python, c.Log.declare()),
		section("tls", inherited, c.TLS.declare()),
		c.declareSources(),
		section("deploy", inherited, c.Deploy.declare()),
		section("cfntools", inherited, c.CFNTools.declare()),
		section("keystone", python, declareKeystone()),
	)
}

func (c *Config) declareLoop() []*Setting {
	return []*Setting{
		text(&c.Command, "command").is(python).short("c").
			help("The command to run with /bin/sh when the metadata changes."),
		list(&c.Collectors, "collectors").is(fromMetadata | words).flag("").oneOf(Collectors()...).
			byDefault(Collectors()...).
			help("The sources to read, in order. They are also the command line's arguments."),
		text(&c.CacheDir, "cachedir").is(python | inherited | isPath).byDefault("/var/lib/os-collect-config").
			help("The folder of the cache."),
		text(&c.BackupDir, "backup_cachedir").is(python).byDefault("/var/run/os-collect-config").
			help("A folder that gets a copy of the cache before each run of the command."),
		seconds(&c.PollingInterval, "polling_interval").is(python|fromMetadata|inherited).short("i").
			byDefault("30").fromMetadataWithin(1, 3600).
			help("The pause between polls at rest, and the longest of any other wait."),
		seconds(&c.MinPollingInterval, "min_polling_interval").is(python | inherited).byDefault("1").
			help("The pause at the start and after a change. It doubles up to polling_interval."),
		seconds(&c.Splay, "splay").is(python|fromMetadata).byDefault("0").fromMetadataWithin(0, 3600).
			help("The service waits a random time below this before its first poll."),
		seconds(&c.StartupWait, "startup_wait").byDefault("5").
			help("How long the first run of the command waits for a source that has not answered."),
		seconds(&c.Deadline, "deadline").byDefault("0").
			help("When a one-shot run gives up on a source, a signal or the lock. " +
				"With 0 it retries each for as long as its timeout."),
		seconds(&c.CommandTimeout, "command_timeout").byDefault("0").
			help("End the command and its whole process group after this long. 0 means never."),
		list(&c.DeploymentKeys, "deployment_key").is(python).byDefault("deployments").
			help("A list in the metadata whose items become files of their own (not for cfn)."),
		integer(&c.MaxMetadataSize, "max_metadata_size").is(inherited | positive).byDefault("64 MiB").
			help("The largest reply or local file, in bytes or with KiB, MiB or GiB."),
		list(&c.ConfigDrive, "config_drive").is(inherited | mayBeNone | isPath).
			byDefault(configdrive.DefaultDevices()...).
			help("A device, image file or mount point that may be the config drive, or none."),
		text(&c.InstanceIDFile, "instance_id_file").is(inherited | isPath).byDefault(machine.InstanceIDFile).
			help("Where cloud-init notes which instance this is. It tells a snapshot from its original."),
		text(&c.StatusDir, "status_dir").is(inherited | isPath).byDefault("/run/os-collect-config-status").
			help("Where the service answers the status command."),
		text(&c.Console, "console").is(inherited | mayBeNone | isPath).
			help("The device that is told why a stack waits, or none. Unset, it is " + systemConsole +
				" if systemd started the agent."),
	}
}

func (c *Config) declareModes() []*Setting {
	return []*Setting{
		boolean(&c.OneTime, "one_time").
			help("Poll once, run the command if anything changed, and exit."),
		boolean(&c.Force, "force").
			help("Poll once, run the command whether or not anything changed, and exit."),
		boolean(&c.Print, "print_only").flag("print").
			help("Print the metadata as JSON and exit. Nothing is written or consumed."),
		boolean(&c.PrintCacheDir, "print_cachedir").
			help("Print the folder of the cache and exit."),
	}
}

func (l *Log) declare() []*Setting {
	return []*Setting{
		boolean(&l.Debug, "debug").short("d").
			help("Log each poll and retry. Secrets are still left out."),
		text(&l.File, "log_file").aliases("logfile").
			help("Log to this file instead of standard error."),
		text(&l.Dir, "log_dir").aliases("logdir").
			help("The folder of a relative log_file. Alone, it means os-collect-config.log there."),
		text(&l.DateFormat, "log_date_format").byDefault("%Y-%m-%d %H:%M:%S").
			help("The time in log lines, in strftime's notation."),
		boolean(&l.Watch, "watch_log_file").
			help("Open log_file again when it is moved or removed."),
		boolean(&l.Syslog, "use_syslog").
			help("Log to syslog instead of standard error."),
		text(&l.Facility, "syslog_log_facility").byDefault("LOG_USER").
			help("The syslog facility."),
		boolean(&l.Journal, "use_journal").
			help("Log to the systemd journal instead of standard error."),
		boolean(&l.JSON, "use_json").
			help("Write each log line as a JSON object."),
		boolean(&l.Stderr, "use_stderr").is(newFlag).
			help("Log to standard error as well as to a file, syslog or the journal."),
		text(new(string), "log_config_append").aliases("log-config", "log_config").is(pythonOnly).
			help("For the Python agent only: ignored, with a warning."),
		list(new([]string), "config_source").is(pythonOnly | newFlag).
			help("For the Python agent only: ignored, with a warning."),
	}
}

func (t *TLS) declare() []*Setting {
	return []*Setting{
		text(&t.CAFile, "ca_file").is(isPath).
			help("The only CA to trust: a file or a folder. Unset, the CA is discovered."),
		list(&t.Trust, "trust").is(words|mayBeNone).oneOf("system", "dirs", "user_data", "none").
			byDefault("system", "dirs", "user_data").
			help("Where CAs are discovered."),
		list(&t.CADirs, "ca_dirs").is(mayBeNone | isPath).byDefault(trust.ConventionalDirs()...).
			help("A folder that the dirs loader reads, or none."),
		list(&t.UserData, "user_data").is(mayBeNone | isPath).byDefault(userdata.DefaultFiles()...).
			help("A file that holds the server's user_data, or none."),
		text(&t.UserDataURL, "user_data_url").url().
			help("A URL of the user_data, for its CAs and boot metadata. Whoever answers there is trusted."),
		boolean(&t.VendorData, "vendor_data").byDefault("true").
			help("Take CAs from the cloud's vendor data too, which lies beside user_data."),
		text(&t.CARefreshURL, "ca_refresh_url").is(isURL).checkedBy(httpsURL).
			help("The https URL of a bundle of CAs to fetch daily, and to trust beside the discovered ones."),
		text(&t.CAURL, "ca_url").url().
			help("Fetch the only CA to trust from this URL. It needs ca_fingerprint."),
		text(&t.CAFingerprint, "ca_fingerprint").checkedBy(fingerprint).
			help("The SHA-256 fingerprint of the CA at ca_url."),
		text(&t.CertFile, "cert_file").is(isPath).
			help("The client certificate, with its chain. Unset, it is /etc/os-collect-config/client.crt."),
		text(&t.KeyFile, "key_file").is(isPath).
			help("The client certificate's key, if it is not in cert_file."),
		text(&t.CRLFile, "crl_file").is(isPath).
			help("Certificate revocation lists: a file or a folder."),
		text(&t.Name, "server_name").
			help("The name to ask for and to verify, in place of the URL's host."),
		text(&t.ExportBundle, "export_bundle").
			help("Where to write the CA bundle for the command, or false for nowhere. Unset, it is beside the cache."),
		boolean(&t.AllowCommonName, "allow_common_name").
			help("Match a certificate that has no subject alternative name by its common name."),
		boolean(&t.Insecure, "insecure").
			help("Do not verify servers. Anyone on the path can then run commands as root."),
	}
}

func (d *Deploy) declare() []*Setting {
	return []*Setting{
		text(&d.Dir, "deployed_dir").is(isPath).byDefault("/var/lib/heat-config/deployed").
			help("The folder of markers, results and logs. HEAT_CONFIG_DEPLOYED sets it too."),
		list(&d.HookDirs, "hooks_dir").is(mayBeNone|isPath).
			byDefault("/usr/libexec/heat-config/hooks", "/var/lib/heat-config/hooks").
			help("A folder of hooks, or none. HEAT_CONFIG_HOOKS is searched first."),
		list(&d.IgnoreGroups, "ignore_groups").is(words).
			help("A group of deployments that another program applies and signals."),
		text(&d.ScriptDir, "script_dir").is(isPath).
			help("Where scripts are kept and run. Unset, it is heat-config-script beside deployed_dir."),
		text(&d.RunDir, "run_dir").is(isPath).byDefault("/var/run/heat-config").
			help("The folder of the list of deployments, of scripts' outputs, and of older markers. " +
				"The lock of refresh is beside it."),
		text(&d.CompletedDir, "completed_dir").is(isPath).byDefault("/var/lib/os-apply-config-deployments/deployed").
			help("Where TripleO's 99-refresh-completed marks what it has signalled. It is only read."),
		text(&d.CloudInitDir, "cloud_init_dir").is(isPath).byDefault("/run/cloud-init").
			help("Where cloud-init shows that it is still running."),
		seconds(&d.CloudInitWait, "cloud_init_wait").byDefault("1800").
			help("How long the service holds deployments while cloud-init is running. 0 means not at all."),
		text(&d.SystemdDir, "systemd_dir").is(isPath).byDefault("/run/systemd").
			help("Where systemd shows that it is running, and that a shutdown is due."),
		seconds(&d.RunTimeout, "run_timeout").byDefault("0").
			help("End a deployment that has no timeout option after this long, and signal 124. 0 means never."),
		text(&d.OnInterrupt, "on_interrupt").oneOf("fail", "rerun", "wait").
			help("What to do about a run that was cut short and has no on_interrupt option. " +
				"Unset, it depends on the cause."),
		seconds(&d.InterruptGrace, "interrupt_grace").byDefault("600").
			help("How long a script that a power cut ended has to signal for itself, before it is failed."),
		text(&d.RebootCommand, "reboot_command").byDefault("systemctl reboot || reboot").
			help("The shell command that reboots the machine for a deployment's reboot_code option."),
		integer(&d.MaxReboots, "max_reboots").is(notNegative).byDefault("10").
			help("How many reboots one deployment may ask for. With 0, a deployment that asks for one fails."),
		integer(&d.KeepResults, "keep_results").is(notNegative).byDefault("20").
			help("How many deployments that Heat no longer lists keep their results and logs."),
		integer(&d.MaxLogSize, "max_log_size").is(positive).byDefault("64 MiB").
			help("The most that one run's two logs hold together, in bytes or with KiB, MiB or GiB."),
		seconds(&d.Timeout, "timeout").is(positive).byDefault("30").
			help("The time for one attempt to send a signal. Unless it is set, it grows after a timeout, up to 120."),
	}
}

// declareKeystone lets old files and command lines keep the Python agent's token cache settings.
func declareKeystone() []*Setting {
	return []*Setting{
		text(new(string), "cache_dir").flag("keystone-cache_dir").
			help("Accepted, and not used: the token is kept in memory."),
		integer(new(int64), "cache_ttl").flag("keystone-cache_ttl").byDefault("1800").
			help("Accepted, and not used: the token is kept until it nears expiry."),
	}
}
