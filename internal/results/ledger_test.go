package results

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheLedgerIsBounded(t *testing.T) {
	var l ledger
	for n := range maxRemembered + 1 {
		l.remember(fmt.Sprint(n), n > 1)
	}

	testkit.Equal(t, "ledger", fmt.Sprint(len(l.Ran), " ", l.Ran[0], l.Unanswered), "1000 1[1]")
}
