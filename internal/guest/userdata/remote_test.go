package userdata_test

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A service answers for a Remote. A file whose contents are "down" fails.
type service struct {
	files map[string]string
	asked []string
}

func (s *service) get(_ context.Context, url string) ([]byte, error) {
	s.asked = append(s.asked, path.Base(url))

	switch body, exists := s.files[path.Base(url)]; {
	case !exists:
		return nil, problem.New(problem.NotFound, "404")
	case body == "down":
		return nil, problem.New(problem.Unavailable, "503")
	default:
		return []byte(body), nil
	}
}

func (s *service) reader(url string) userdata.Reader {
	cache := userdata.NewCache(slog.New(slog.DiscardHandler))

	return userdata.Reader{Remote: userdata.Remote{URL: url, Get: s.get}, Cache: cache}
}

const remoteURL = "http://metadata.test/openstack/latest/user_data"

func TestWhatIsAskedForByReadersAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		url     string
		files   map[string]string
		asked   string
		partial bool
	}{
		"each file once": {
			files: map[string]string{"user_data": "#!", "vendor_data.json": "{}"},
			asked: "user_data vendor_data.json vendor_data2.json",
		},
		"vendor data is declined": {
			files: map[string]string{"user_data": "#cloud-config\nvendor_data: {enabled: false}"},
			asked: "user_data vendor_data2.json",
		},
		"a server without user_data": {
			files: map[string]string{"vendor_data.json": "{}"},
			asked: "user_data vendor_data.json vendor_data.json vendor_data2.json",
		},
		"a server that is not known yet": {
			asked:   "user_data vendor_data.json user_data vendor_data.json",
			partial: true,
		},
		"another layout": {
			url:   "http://metadata.test/latest/user-data",
			files: map[string]string{"user-data": "#!"},
			asked: "user-data",
		},
	} {
		s := &service{files: c.files}
		reader := s.reader(cmp.Or(c.url, remoteURL))

		var readers sync.WaitGroup
		for range 2 {
			readers.Go(func() { testkit.Equal(t, name+": partial", reader.Fetch(t.Context()).Partial, c.partial) })
		}
		readers.Wait()

		testkit.Equal(t, name, strings.Join(s.asked, " "), c.asked)
	}
}

func TestVendorDataThatFailsIsAskedForLessAndLess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{files: map[string]string{"user_data": bootedWith("1"), "vendor_data2.json": "down"}}
		reader := s.reader(remoteURL)

		for range 3600 {
			fetched := reader.Fetch(t.Context())
			testkit.Equal(t, "boot metadata", string(fetched.Copies[0].InitData), "1")
			testkit.Equal(t, "is reported", fetched.Partial && len(fetched.Skipped) == 1, true)
			time.Sleep(time.Second)
		}
		testkit.Equal(t, "requests in an hour", len(s.asked), 22)

		s.files["vendor_data2.json"] = strconv.Quote(bootedWith("2"))
		time.Sleep(5 * time.Minute)
		fetched := reader.Fetch(t.Context())

		testkit.Equal(t, "partial", fetched.Partial, false)
		for _, vendor := range fetched.Copies[1:] {
			testkit.Equal(t, "boot metadata in vendor data", string(vendor.InitData), "")
		}
	})
}
