package config

// CFNTools is the [cfntools] section, for the commands of the cfn group.
type CFNTools struct {
	DataDir   string
	CacheDir  string
	ConfigDir string
	LogDir    string
	LinkDir   string

	MaxDownloadSize int64
	LockTimeout     Seconds
}

func (t *CFNTools) declare() []*Setting {
	return []*Setting{
		text(&t.DataDir, "data_dir").is(isPath).byDefault("/var/lib/heat-cfntools").
			help("Where cloud-init saves cfn-init-data and cfn-userdata."),
		text(&t.CacheDir, "cache_dir").is(isPath).byDefault("/var/cache/heat-cfntools").
			help("The folder of last_metadata, and of what cfn-init and cfn-hup remember."),
		text(&t.ConfigDir, "config_dir").is(isPath).byDefault("/etc/cfn").
			help("The folder of cfn-hup.conf, hooks.conf and hooks.d."),
		text(&t.LogDir, "log_dir").is(isPath).byDefault("/var/log").
			help("The folder of cfn-init.log, cfn-hup.log and cfn-signal.log."),
		text(&t.LinkDir, "link_dir").is(isPath).byDefault("/opt/aws/bin").
			help("Where templates expect cfn-init and the other names."),
		integer(&t.MaxDownloadSize, "max_download_size").is(positive).byDefault("4 GiB").
			help("The most that cfn-init downloads for one item, or unpacks from one archive."),
		seconds(&t.LockTimeout, "lock_timeout").byDefault("600").
			help("How long one cfn-init waits, in all, for the locks of package managers."),
	}
}
