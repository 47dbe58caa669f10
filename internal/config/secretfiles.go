package config

import (
	"path/filepath"
	"strings"
)

// A FileSecret is the place of a credential in a config file.
type FileSecret struct {
	Setting string
	File    string
}

// SecretsInFiles returns the credentials that the config files set.
func (c *Config) SecretsInFiles() []FileSecret {
	var secrets []FileSecret
	for _, s := range c.Settings() {
		isSignedURL := s.Name() == "request.metadata_url" && strings.Contains(c.Request.URL, "?")

		// The origin of what a file sets is FILE:LINE.
		colon := strings.LastIndexByte(s.Origin, ':')
		if colon > 0 && (s.Secret || isSignedURL) {
			secrets = append(secrets, FileSecret{Setting: "[" + s.Section + "] " + s.Key, File: s.Origin[:colon]})
		}
	}

	return secrets
}

// CloudDataDir returns the folder in which cloud-init keeps the instance's id, and Heat copies of the boot data.
func (c *Config) CloudDataDir() string { return filepath.Dir(c.InstanceIDFile) }
