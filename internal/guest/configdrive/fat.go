package configdrive

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// fat reads FAT12, FAT16 and FAT32, with long names.
type fat struct {
	disk
	name        string
	bits        int64 // of one table entry
	clusters    int64
	clusterSize int64
	// Offsets in bytes of the table, of the fixed root directory and of cluster 2.
	table, fixedRoot, data int64
	rootCluster            int64 // 0 if the root directory is the fixed one
}

func u16(b []byte) int64 { return int64(binary.LittleEndian.Uint16(b)) }
func u32(b []byte) int64 { return int64(binary.LittleEndian.Uint32(b)) }

func openFAT(d disk) (volume, error) {
	boot, err := d.bytes(0, 512)
	if err != nil || boot[510] != 0x55 || boot[511] != 0xaa {
		return nil, errNotConfigDrive
	}
	sector, sectors, tableSectors := u16(boot[11:]), u16(boot[19:]), u16(boot[22:])
	if sector < 512 || sector > 4096 || boot[13] == 0 {
		return nil, errNotConfigDrive
	}
	if sectors == 0 {
		sectors = u32(boot[32:])
	}
	v := &fat{disk: d, name: string(boot[43:54]), bits: 16, clusterSize: sector * int64(boot[13])}
	if tableSectors == 0 {
		v.name, v.bits, v.rootCluster, tableSectors = string(boot[71:82]), 32, u32(boot[44:]), u32(boot[36:])
	}
	v.table = u16(boot[14:]) * sector
	v.fixedRoot = v.table + int64(boot[16])*tableSectors*sector
	v.data = v.fixedRoot + (u16(boot[17:])*32+sector-1)/sector*sector
	v.clusters = (sectors*sector - v.data) / v.clusterSize
	if v.bits == 16 && v.clusters < 4085 {
		v.bits = 12
	}
	return v, nil
}

func (v *fat) label() string { return strings.TrimRight(v.name, " \x00") }
func (v *fat) root() entry   { return entry{start: v.rootCluster, isDir: true} }

func (v *fat) read(file entry) ([]byte, error) {
	if file.size == 0 {
		return nil, nil
	}
	data, err := v.chain(file.start, file.size)
	if err != nil {
		return nil, err
	}
	if int64(len(data)) < file.size {
		return nil, damaged("%s is cut short", file.name)
	}
	return data[:file.size], nil
}

// chain reads clusters until their chain ends or has given at least limit bytes.
func (v *fat) chain(cluster, limit int64) ([]byte, error) {
	var data []byte
	mask := int64(1)<<min(v.bits, 28) - 1
	for seen := map[int64]bool{}; cluster < mask-7 && int64(len(data)) < limit; {
		if cluster < 2 || cluster >= v.clusters+2 || seen[cluster] {
			return nil, damaged("a chain of clusters loops or leaves the drive")
		}
		seen[cluster] = true
		contents, err := v.bytes(v.data+(cluster-2)*v.clusterSize, v.clusterSize)
		if err != nil {
			return nil, err
		}
		data = append(data, contents...)
		link, err := v.bytes(v.table+cluster*v.bits/8, 4)
		if err != nil {
			return nil, err
		}
		cluster = u32(link) >> (cluster * v.bits % 8) & mask
	}
	return data, nil
}

func (v *fat) list(dir entry) (entries []entry, err error) {
	const deleted, longName, volumeLabel, directory = 0xe5, 0x0f, 0x08, 0x10
	var data []byte
	if dir.start == 0 {
		data, err = v.bytes(v.fixedRoot, v.data-v.fixedRoot)
	} else {
		data, err = v.chain(dir.start, maxDirectory)
	}
	var long []byte
	for ; len(data) >= 32 && data[0] != 0; data = data[32:] {
		record := data[:32]
		if record[11] == longName && record[0] != deleted {
			// The pieces come last first. A name has at most 255 characters.
			long = slices.Concat(record[1:11], record[14:26], record[28:32], long[:min(len(long), 512)])
			continue
		}
		e := entry{start: u16(record[26:]), size: u32(record[28:]), isDir: record[11]&directory != 0}
		if v.bits == 32 {
			e.start |= u16(record[20:]) << 16
		}
		e.name = strings.TrimSuffix(strings.TrimSpace(string(record[:8]))+"."+strings.TrimSpace(string(record[8:11])), ".")
		if long != nil {
			e.name, _, _ = strings.Cut(string(textfile.Decode(append([]byte("\xff\xfe"), long...))), "\x00")
		}
		if long = nil; record[0] != deleted && record[11]&volumeLabel == 0 {
			entries = append(entries, e)
		}
	}
	return entries, err
}
