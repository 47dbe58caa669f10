package tlspolicy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A list that was passed over like a README would revoke nothing.
func TestAListInUnmarkedUTF16FailsClosed(t *testing.T) {
	list := testkit.CRL(t, testkit.Issue(t, pki.CA("CA"), nil), time.Now().Add(time.Hour))
	dir := t.TempDir()
	testkit.Write(t, dir+"/good.pem", list)
	testkit.Write(t, dir+"/wide.pem", strings.Join(strings.Split(list, ""), "\x00")+"\x00")

	testkit.Contains(t, fmt.Sprint(tlspolicy.CheckCRLs("", dir)), "wide.pem", "save the file as UTF-8")
}
