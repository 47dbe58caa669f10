package configdrive

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func tree(t testing.TB) (dir, userData string) {
	dir, userData = t.TempDir(), strings.Repeat("several clusters of user_data\n", 500)
	testkit.Write(t, filepath.Join(dir, UserData), userData)
	testkit.Write(t, filepath.Join(dir, EC2Metadata), "{}")
	return dir, userData
}

func TestReadsRealDrives(t *testing.T) {
	dir, userData := tree(t)
	for name, device := range map[string]string{
		"as Nova makes it": testkit.ISODrive(t, dir, "-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-J", "-r"),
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
				got, from, err := Read(devices, file, 1<<20)
				if err != nil || string(got) != want || from != device {
					t.Errorf("%s: %d bytes from %s, %v", file, len(got), from, err)
				}
			}
			if _, _, err := Read(devices, "openstack/none", 1<<20); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("an absent file gives %v", err)
			}
			_, _, err := Read(devices, UserData, 10)
			testkit.Contains(t, err.Error(), "limit of 10 bytes")
		})
	}
}

func TestDamagedDrivesGiveErrors(t *testing.T) {
	dir, _ := tree(t)
	iso, fat := testkit.Read(t, testkit.ISODrive(t, dir, "-J", "-r")), testkit.Read(t, testkit.FATDrive(t, dir, "16", "16384"))
	looped := []byte(fat)
	table := int(u16(looped[14:]) * u16(looped[11:]))
	copy(looped[table+4:], bytes.Repeat([]byte{2, 0}, 100))
	for name, c := range map[string]struct{ image, want string }{
		"cut ISO":      {iso[:strings.Index(iso, "several clusters")+100], "damaged"},
		"zeroed ISO":   {iso[:20*isoBlock] + string(make([]byte, len(iso))), "damaged"},
		"cut FAT":      {fat[:strings.Index(fat, "several clusters")+100], "damaged"},
		"looped FAT":   {string(looped), "loops"},
		"another disc": {strings.Replace(iso, "config-2", "holidays", 1), "labelled config-2"},
		"noise":        {strings.Repeat("x", 1<<16), "not an ISO 9660 or FAT"},
	} {
		path := testkit.Write(t, filepath.Join(t.TempDir(), "drive"), c.image)
		if _, _, err := Read([]string{path}, UserData, 1<<20); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v, want %q", name, err, c.want)
		}
	}
}

// FuzzImage patches a real image, because random bytes never get past the first sector.
func FuzzImage(f *testing.F) {
	dir, _ := tree(f)
	images := []string{testkit.Read(f, testkit.ISODrive(f, dir, "-J", "-r", "-no-pad")), testkit.Read(f, testkit.FATDrive(f, dir, "12", "128"))}
	f.Add(uint8(0), uint32(17*isoBlock+158), []byte{0xff, 0xff})
	f.Add(uint8(1), uint32(11), []byte{0, 2, 1})
	f.Fuzz(func(t *testing.T, which uint8, at uint32, patch []byte) {
		image := []byte(images[which%2])
		copy(image[int(at)%len(image):], patch)
		if data, err := readImage(bytes.NewReader(image), UserData, 1<<16); err == nil && len(data) > 1<<16 {
			t.Fatalf("read %d bytes, past the limit", len(data))
		}
	})
}
