// Package packaging gives the binary the files that the packages install, so that both have one source.
// It is no API: go:embed cannot reach this folder from internal.
package packaging

import _ "embed" // for go:embed

//go:embed os-collect-config.service
var unit string

//go:embed os-collect-config.conf
var config string

//go:embed os-collect-config.preset
var preset string

// Preset returns the systemd preset, which keeps the unit enabled through an image's first boot.
func Preset() string { return preset }

// Unit returns the systemd unit, which runs /usr/bin/os-collect-config.
func Unit() string { return unit }

// Config returns the config file that an image starts with.
func Config() string { return config }
