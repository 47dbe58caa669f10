// Package e2e tests the built binary from outside. Its tests are behind build tags: e2e against the
// real lab, vm for virtual machines beside that lab, stress for the long fault runs, and bench for the
// comparison with the Python agent. Run them through the Makefile, which puts them in a network
// namespace that has only loopback.
package e2e
