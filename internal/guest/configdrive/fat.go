package configdrive

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const (
	// fatRecord is the size of a directory record.
	fatRecord = 32
	// firstCluster is the number of the cluster at which the data starts.
	firstCluster = 2
)

// fat reads FAT12, FAT16 and FAT32, with long names.
type fat struct {
	disk
	name        string
	bits        int64 // of one table entry
	clusters    int64
	clusterSize int64
	rootCluster int64 // 0 if the root directory is the fixed one

	// These are offsets in bytes.
	table     int64
	fixedRoot int64
	data      int64
}

func openFAT(d disk) (volume, error) {
	boot, err := d.readAt(0, 512)
	if err != nil || boot[510] != 0x55 || boot[511] != 0xaa {
		return nil, errNotConfigDrive
	}

	sectorSize := u16(boot[11:])
	clusterSectors := int64(boot[13])
	reservedSectors := u16(boot[14:])
	tables := int64(boot[16])
	rootRecords := u16(boot[17:])
	if sectorSize < 512 || sectorSize > 4096 || clusterSectors == 0 {
		return nil, errNotConfigDrive
	}

	// A count that is too large for its first field is in a second one.
	sectors := u16(boot[19:])
	if sectors == 0 {
		sectors = u32(boot[32:])
	}

	v := &fat{disk: d, name: trimLabel(boot[43:54]), bits: 16, clusterSize: clusterSectors * sectorSize}

	tableSectors := u16(boot[22:])
	if tableSectors == 0 {
		tableSectors = u32(boot[36:])
		v.bits = 32
		v.name = trimLabel(boot[71:82])
		v.rootCluster = u32(boot[44:])
	}

	rootSectors := (rootRecords*fatRecord + sectorSize - 1) / sectorSize
	v.table = reservedSectors * sectorSize
	v.fixedRoot = v.table + tables*tableSectors*sectorSize
	v.data = v.fixedRoot + rootSectors*sectorSize
	v.clusters = (sectors*sectorSize - v.data) / v.clusterSize

	// Only the number of clusters tells FAT12 from FAT16.
	if v.bits == 16 && v.clusters < 4085 {
		v.bits = 12
	}

	return v, nil
}

func (v *fat) label() string { return v.name }
func (v *fat) root() entry   { return entry{start: v.rootCluster, isDir: true} }

func (v *fat) read(file entry) ([]byte, error) {
	if file.size == 0 {
		return nil, nil
	}

	data, err := v.readChain(file.start, file.size)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) < file.size {
		return nil, damaged("%s is cut short", file.name)
	}

	return data[:file.size], nil
}

// readChain reads clusters until their chain ends or has given at least limit bytes.
func (v *fat) readChain(cluster, limit int64) ([]byte, error) {
	// Any of the eight highest numbers ends a chain.
	endOfChain := v.mask() - 7

	var data []byte
	seen := map[int64]bool{}
	for cluster < endOfChain && int64(len(data)) < limit {
		if cluster < firstCluster || cluster >= firstCluster+v.clusters || seen[cluster] {
			return nil, damaged("a chain of clusters loops or leaves the drive")
		}
		seen[cluster] = true

		contents, err := v.readAt(v.data+(cluster-firstCluster)*v.clusterSize, v.clusterSize)
		if err != nil {
			return nil, err
		}
		data = append(data, contents...)

		cluster, err = v.nextCluster(cluster)
		if err != nil {
			return nil, err
		}
	}

	return data, nil
}

func (v *fat) nextCluster(cluster int64) (int64, error) {
	// A FAT12 entry may start in the middle of a byte.
	bit := cluster * v.bits

	link, err := v.readAt(v.table+bit/8, 4)
	if err != nil {
		return 0, err
	}

	return (u32(link) >> (bit % 8)) & v.mask(), nil
}

// mask covers the bits of a table entry that hold a cluster's number. FAT32 uses only 28.
func (v *fat) mask() int64 {
	return 1<<min(v.bits, 28) - 1
}

func (v *fat) readDirectory(dir entry) ([]byte, error) {
	if dir.start == 0 {
		return v.readAt(v.fixedRoot, v.data-v.fixedRoot)
	}

	return v.readChain(dir.start, maxDirectory)
}

func (v *fat) list(dir entry) ([]entry, error) {
	const endOfDirectory, deleted = 0x00, 0xe5  // a record's first byte
	const pieceOfName, volumeLabel = 0x0f, 0x08 // its attributes
	const maxName = 512                         // bytes, for at most 255 characters

	data, err := v.readDirectory(dir)
	if err != nil {
		return nil, err
	}

	var entries []entry
	var longName []byte
	for record := range slices.Chunk(data, fatRecord) {
		if len(record) < fatRecord || record[0] == endOfDirectory {
			break
		}

		attributes := record[11]
		switch {
		case record[0] == deleted:
			longName = nil
		case attributes == pieceOfName:
			// The pieces come last first, before the record that they name.
			later := longName[:min(len(longName), maxName)]
			longName = slices.Concat(record[1:11], record[14:26], record[28:32], later)
		case attributes&volumeLabel != 0:
			longName = nil
		default:
			entries = append(entries, v.entryOf(record, longName))
			longName = nil
		}
	}

	return entries, nil
}

func (v *fat) entryOf(record, longName []byte) entry {
	const directory = 0x10

	start := u16(record[26:])
	if v.bits == 32 {
		start |= u16(record[20:]) << 16
	}

	return entry{
		name:  fatName(record, longName),
		start: start,
		size:  u32(record[28:]),
		isDir: record[11]&directory != 0,
	}
}

func fatName(record, longName []byte) string {
	if longName == nil {
		base := strings.TrimSpace(string(record[:8]))
		extension := strings.TrimSpace(string(record[8:11]))

		return strings.TrimSuffix(base+"."+extension, ".")
	}

	// There is no error to handle: what cannot be decoded becomes U+FFFD.
	padded, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(longName)
	name, _, _ := strings.Cut(string(padded), "\x00")

	return name
}
