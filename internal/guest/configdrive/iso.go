package configdrive

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const (
	isoBlock = 2048
	// isoHeader is the size of a directory record before its name. Its last byte is the name's length.
	isoHeader = 33
)

// iso reads ISO 9660 (ECMA-119), with Joliet or Rock Ridge names where the drive has them.
type iso struct {
	disk
	name   string
	top    entry
	joliet bool
}

func openISO(d disk) (volume, error) {
	const primary, supplementary, terminator = 1, 2, 255
	const firstDescriptor, maxDescriptor = 16, 64

	v := &iso{disk: d}
	for block := int64(firstDescriptor); block < maxDescriptor; block++ {
		descriptor, err := d.readAt(block*isoBlock, isoBlock)
		if err != nil || string(descriptor[1:6]) != "CD001" || descriptor[0] == terminator {
			break
		}

		kind := descriptor[0]
		characterSet := descriptor[88:]
		rootRecord := descriptor[156:]

		switch {
		case kind == primary:
			v.name = trimLabel(descriptor[40:72])
			v.top = isoEntry(rootRecord)
		case kind == supplementary && bytes.HasPrefix(characterSet, []byte("%/")):
			v.joliet = true
			v.top = isoEntry(rootRecord)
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
	return v.readAt(file.start*isoBlock, file.size)
}

func (v *iso) list(dir entry) ([]entry, error) {
	data, err := v.read(dir)
	if err != nil {
		return nil, err
	}

	var entries []entry
	for at := 0; at < len(data); {
		length := int(data[at])
		if length == 0 {
			// Records do not cross blocks, so the rest of this one is padding.
			at += isoBlock - at%isoBlock

			continue
		}
		if length <= isoHeader || at+length > len(data) || nameEnd(data[at:]) > length {
			return nil, damaged("a directory record is cut short")
		}

		record := data[at : at+length]
		child := isoEntry(record)
		child.name = v.nameOf(record)
		entries = append(entries, child)

		at += length
	}

	// Every directory lists itself and its parent.
	if len(entries) < 2 {
		return nil, damaged("a directory lacks its own entries")
	}

	return entries, nil
}

func isoEntry(record []byte) entry {
	const directoryFlag = 2

	return entry{start: u32(record[2:]), size: u32(record[10:]), isDir: record[25]&directoryFlag != 0}
}

func nameEnd(record []byte) int {
	return isoHeader + int(record[isoHeader-1])
}

func (v *iso) nameOf(record []byte) string {
	// Extensions follow the name, at an even offset.
	end := nameEnd(record)
	extensions := record[min(end+end%2, len(record)):]
	if name := rockRidgeName(extensions); name != "" {
		return name
	}

	name := string(record[isoHeader:end])
	if v.joliet {
		// There is no error to handle: what cannot be decoded becomes U+FFFD.
		name, _ = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().String(name)
	}

	// A file's name has a version, and a dot even if it has no extension.
	name = strings.TrimSuffix(name, ";1")

	return strings.TrimSuffix(name, ".")
}

// rockRidgeName joins the NM fields. Each field has a two-letter tag, a length and a version, and NM then has flags.
func rockRidgeName(fields []byte) string {
	const fieldHeader, nameHeader = 4, 5

	name := ""
	for len(fields) >= nameHeader {
		length := int(fields[2])
		if length < fieldHeader || length > len(fields) {
			break
		}

		if string(fields[:2]) == "NM" && length >= nameHeader {
			name += string(fields[nameHeader:length])
		}
		fields = fields[length:]
	}

	return name
}
