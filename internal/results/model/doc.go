// Package model holds only tests. They run the real service, deploy and notify against a model of Heat, in virtual
// time, and judge by Heat's verdict.
//
// heat_test.go is the model, guest_test.go the machine, and model_test.go the user and the faults. To try more seeds:
//
//	go test ./internal/results/model -seeds 10000
package model
