package configdrive

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// tree returns a folder with a config drive's files, and its user_data.
func tree(t testing.TB) (dir, userData string) {
	dir = t.TempDir()
	userData = strings.Repeat("several clusters of user_data\n", 500)

	testkit.Write(t, filepath.Join(dir, UserData), userData)
	testkit.Write(t, filepath.Join(dir, EC2Metadata), "{}")

	return dir, userData
}

func TestReadsRealDrives(t *testing.T) {
	dir, userData := tree(t)
	novaOptions := []string{"-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-J", "-r"}

	for name, device := range map[string]string{
		"as Nova makes it": testkit.ISODrive(t, dir, novaOptions...),
		"Joliet":           testkit.ISODrive(t, dir, "-J"),
		"Rock Ridge":       testkit.ISODrive(t, dir, "-r"),
		"FAT12":            testkit.FATDrive(t, dir, "12", "1024"),
		"FAT16":            testkit.FATDrive(t, dir, "16", "65536"),
		"FAT32":            testkit.FATDrive(t, dir, "32", "65536"),
		"mounted":          dir,
	} {
		t.Run(name, func(t *testing.T) {
			devices := []string{filepath.Join(dir, "absent"), device}

			for file, want := range map[string]string{UserData: userData, EC2Metadata: "{}"} {
				got, from, err := Read(devices, file, int64(len(want)))
				if err != nil || string(got) != want || from != device {
					t.Errorf("%s: %d bytes from %s, %v", file, len(got), from, err)
				}
			}

			if _, _, err := Read(devices, "openstack/none", 1<<20); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("an absent file gives %v", err)
			}

			_, _, err := Read(devices, UserData, 10)
			testkit.Contains(t, fmt.Sprint(err), "limit of 10 bytes")
		})
	}
}

func TestADeviceThatHoldsSomethingElseIsNoConfigDrive(t *testing.T) {
	_, _, err := Read([]string{"/dev/zero"}, UserData, 1<<20)

	testkit.Equal(t, "error", err, fs.ErrNotExist)
}

func TestDamagedDrivesGiveErrors(t *testing.T) {
	dir, _ := tree(t)
	iso := testkit.Read(t, testkit.ISODrive(t, dir, "-J", "-r"))
	fat := testkit.Read(t, testkit.FATDrive(t, dir, "16", "16384"))

	// Every cluster leads to the first.
	looped := []byte(fat)
	table := int(u16(looped[14:]) * u16(looped[11:]))
	copy(looped[table+4:], bytes.Repeat([]byte{firstCluster, 0}, 100))

	for name, test := range map[string]struct{ image, want string }{
		"cut ISO":      {image: iso[:strings.Index(iso, "several clusters")+100], want: "damaged"},
		"zeroed ISO":   {image: iso[:20*isoBlock] + string(make([]byte, len(iso))), want: "damaged"},
		"cut FAT":      {image: fat[:strings.Index(fat, "several clusters")+100], want: "damaged"},
		"looped FAT":   {image: string(looped), want: "loops"},
		"another disc": {image: strings.Replace(iso, "config-2", "holidays", 1), want: "labelled config-2"},
		"noise":        {image: strings.Repeat("x", 1<<16), want: "not an ISO 9660 or FAT"},
	} {
		t.Run(name, func(t *testing.T) {
			path := testkit.Write(t, filepath.Join(t.TempDir(), "drive"), test.image)

			_, _, err := Read([]string{path}, UserData, 1<<20)
			testkit.Contains(t, fmt.Sprint(err), path, test.want)
		})
	}
}

// FuzzImage patches a real image, because random bytes never get past the first sector.
func FuzzImage(f *testing.F) {
	const limit = 1 << 16

	dir, _ := tree(f)
	images := []string{
		testkit.Read(f, testkit.ISODrive(f, dir, "-J", "-r", "-no-pad")),
		testkit.Read(f, testkit.FATDrive(f, dir, "12", "128")),
	}

	f.Add(uint8(0), uint32(17*isoBlock+158), []byte{0xff, 0xff})
	f.Add(uint8(1), uint32(11), []byte{0, 2, 1})
	f.Fuzz(func(t *testing.T, which uint8, at uint32, patch []byte) {
		image := []byte(images[which%2])
		copy(image[int(at)%len(image):], patch)

		data, err := readImage(bytes.NewReader(image), UserData, limit)
		if err == nil && len(data) > limit {
			t.Fatalf("read %d bytes, past the limit", len(data))
		}
	})
}
