package cfnmeta

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheNewestCopyIsRead(t *testing.T) {
	store := Store{DataDir: t.TempDir(), CacheDir: t.TempDir() + "/cache", MaxSize: 100}
	newest := func(resource string) string {
		metadata, _, err := store.Newest(resource)
		testkit.Check(t, err)

		return metadata.Get("from").Text()
	}

	_, _, err := store.Newest("a")
	testkit.Equal(t, "there is none", errors.Is(err, ErrNone), true)

	testkit.Write(t, store.BootFile(), "\ufeff{\"from\": \"boot\"}\r\n")
	testkit.Equal(t, "at first", newest("a"), "boot")

	testkit.Check(t, store.Save("a", testkit.JSON(t, `{"from":"a"}`)))
	testkit.Check(t, store.Save("../b", testkit.JSON(t, `{"from":"b"}`)))
	testkit.Equal(t, "copies", newest("a")+newest("../b")+newest("c")+newest(""), "abbootboot")
	testkit.Equal(t, "as Python writes it", testkit.Read(t, store.CacheDir+"/last_metadata_a"), `{"from": "a"}`)

	info, err := os.Stat(store.CacheDir + "/last_metadata_..%2Fb")
	testkit.Check(t, err)
	testkit.Equal(t, "mode", info.Mode(), 0o600)

	testkit.Write(t, store.CacheDir+"/last_metadata_a", `{"from": `)
	_, _, err = store.Newest("a")
	testkit.Contains(t, fmt.Sprint(err), "last_metadata_a")
}

func TestQuery(t *testing.T) {
	metadata := testkit.JSON(t, `{"a": {"b.c": {"d": [1]}, "it's": 2, "'x": 3}}`)

	for query, want := range map[string]string{
		"a.'b.c'.d": "[1]", "'a'.'b.c'": `{"d": [1]}`, "a.it's": "2", "a.'x": "3", "a.it's.": "2",
		"a.b.c": "null", "a.'b.c'.d.0": "null", "z": "null",
	} {
		testkit.Equal(t, query, Query(metadata, query).Line(), want)
	}
}

func TestReadKeys(t *testing.T) {
	const clean = "AWSAccessKeyId=id\nAWSSecretKey=a=b#c\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testkit.Check(t, err)

	for _, text := range []string{
		clean, wide, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"# keys\n  awssecretkey = \"a=b#c\" \n\n\tAWSAccessKeyId = 'id'",
	} {
		keys, err := ReadKeys(testkit.Write(t, t.TempDir()+"/keys", text))

		testkit.Check(t, err)
		testkit.Equal(t, fmt.Sprintf("%q", text), keys, Keys{Access: "id", Secret: "a=b#c"})
	}

	_, err = ReadKeys(testkit.Write(t, t.TempDir()+"/keys", "AWSAccessKeyId=id\nAWSSecretKey hush\n"))
	testkit.Contains(t, fmt.Sprint(err), "/keys lacks one of its keys")
	testkit.Lacks(t, fmt.Sprint(err), "hush")
}
