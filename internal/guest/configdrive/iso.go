package configdrive

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const isoBlock = 2048

// iso reads ISO 9660 (ECMA-119), with Joliet or Rock Ridge names where the drive has them.
type iso struct {
	disk
	name   string
	top    entry
	joliet bool
}

func openISO(d disk) (volume, error) {
	const primary, supplementary, terminator = 1, 2, 255
	v := &iso{disk: d}
	for block := int64(16); block < 64; block++ {
		descriptor, err := d.bytes(block*isoBlock, isoBlock)
		if err != nil || string(descriptor[1:6]) != "CD001" || descriptor[0] == terminator {
			break
		}
		switch {
		case descriptor[0] == primary:
			v.name, v.top = strings.TrimRight(string(descriptor[40:72]), " \x00"), isoEntry(descriptor[156:])
		case descriptor[0] == supplementary && bytes.HasPrefix(descriptor[88:], []byte("%/")):
			v.top, v.joliet = isoEntry(descriptor[156:]), true
		}
	}
	if v.name == "" {
		return nil, errNotConfigDrive
	}
	return v, nil
}

func (v *iso) label() string { return v.name }
func (v *iso) root() entry   { return v.top }

func (v *iso) read(file entry) ([]byte, error) {
	return v.bytes(file.start*isoBlock, file.size)
}

func (v *iso) list(dir entry) ([]entry, error) {
	const header = 33
	data, err := v.read(dir)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for at := 0; at < len(data); {
		length := int(data[at])
		if length == 0 { // records do not cross blocks, so the rest of this one is padding
			at += isoBlock - at%isoBlock
			continue
		}
		if length <= header || at+length > len(data) || header+int(data[at+32]) > length {
			return nil, damaged("a directory record is cut short")
		}
		record := data[at : at+length]
		e, nameEnd := isoEntry(record), header+int(record[32])
		e.name = string(record[header:nameEnd])
		if v.joliet {
			e.name = string(textfile.Decode([]byte("\xfe\xff" + e.name)))
		}
		e.name = strings.TrimSuffix(strings.TrimSuffix(e.name, ";1"), ".")
		if long := rockRidgeName(record[min(nameEnd+nameEnd%2, length):]); long != "" {
			e.name = long
		}
		entries = append(entries, e)
		at += length
	}
	if len(entries) < 2 {
		return nil, damaged("a directory lacks its own entries")
	}
	return entries, nil
}

func isoEntry(record []byte) entry {
	return entry{
		start: int64(binary.LittleEndian.Uint32(record[2:])),
		size:  int64(binary.LittleEndian.Uint32(record[10:])),
		isDir: record[25]&2 != 0,
	}
}

func rockRidgeName(fields []byte) (name string) {
	for len(fields) >= 5 && fields[2] >= 4 && int(fields[2]) <= len(fields) {
		if string(fields[:2]) == "NM" && fields[2] >= 5 {
			name += string(fields[5:fields[2]])
		}
		fields = fields[fields[2]:]
	}
	return name
}
