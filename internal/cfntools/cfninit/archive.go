package cfninit

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A format says how to read an archive.
type format struct {
	isZip bool
	// compression is ".gz", ".bz2" or "".
	compression string
	// single is the name of the one file, if it is neither a zip nor a tar archive.
	single string
}

// formatOf goes by the URL's suffix, or by the words that GitHub's URLs have in place of one.
func formatOf(address string) (format, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return format{}, fmt.Errorf("%.200q is not a URL", shown(address))
	}

	name := path.Base(parsed.Path)
	lower := strings.ToLower(name)
	suffix := path.Ext(lower)

	switch {
	case suffix == ".zip":
		return format{isZip: true}, nil
	case suffix == ".tar":
		return format{}, nil
	case suffix == ".tgz", strings.HasSuffix(lower, ".tar.gz"):
		return format{compression: ".gz"}, nil
	case suffix == ".tbz2", strings.HasSuffix(lower, ".tar.bz2"):
		return format{compression: ".bz2"}, nil
	case (suffix == ".gz" || suffix == ".bz2") && lower != suffix:
		return format{compression: suffix, single: name[:len(name)-len(suffix)]}, nil
	case strings.Contains(parsed.Path+"/", "/zipball/"):
		return format{isZip: true}, nil
	case strings.Contains(parsed.Path+"/", "/tarball/"):
		return format{compression: ".gz"}, nil
	}

	return format{}, fmt.Errorf("%.200s does not end in .tar, .tgz, .tar.gz, .tar.bz2, .zip, .gz or .bz2",
		shown(address))
}

type entryKind int

const (
	regularFile entryKind = iota
	folder
	symbolicLink
	hardLink
	// special is a device or a pipe.
	special
)

// An entry is one file in an archive.
type entry struct {
	kind entryKind
	// name is relative. target is a link's.
	name   string
	target string

	size    int64
	content io.Reader

	attributes
	// user and group come before the numbers in attributes, if this machine knows them.
	user     string
	group    string
	modified time.Time
}

// An archive is a downloaded archive.
type archive struct {
	format
	file *os.File
	// spool keeps what the first walk decompresses, so that the second need not.
	spool spool
}

// maxSpool limits the disk that a spool takes. A larger archive is decompressed twice.
const maxSpool = 512 << 20

// A spool is a temporary copy of a decompressed archive. If it grows too large or cannot be written, it is dropped
// without an error.
type spool struct {
	file *os.File
	size int
	// isWhole says that a walk has reached the end.
	isWhole bool
}

func (s *spool) Write(p []byte) (int, error) {
	s.size += len(p)
	if s.file == nil {
		return len(p), nil
	}

	if _, err := s.file.Write(p); err != nil || s.size > maxSpool {
		s.drop()
	}

	return len(p), nil
}

func (s *spool) drop() {
	if s.file != nil {
		s.file.Close()
	}
	s.file = nil
}

// walk calls visit with each entry, from the first.
func (a *archive) walk(ctx context.Context, visit func(entry) error) error {
	const bufferSize = 256 << 10

	if a.spool.isWhole && a.spool.file != nil {
		whole := io.NewSectionReader(cancelableFile{ctx: ctx, file: a.spool.file}, 0, int64(a.spool.size))

		return a.walkStream(bufio.NewReaderSize(whole, bufferSize), visit)
	}

	info, err := a.file.Stat()
	if err != nil {
		return err
	}
	whole := io.NewSectionReader(cancelableFile{ctx: ctx, file: a.file}, 0, info.Size())
	if a.isZip {
		return walkZip(whole, visit)
	}

	var stream io.Reader = bufio.NewReaderSize(whole, bufferSize)
	switch a.compression {
	case "":
		return a.walkStream(stream, visit)
	case ".bz2":
		stream = bzip2.NewReader(stream)
	case ".gz":
		stream, err = gzip.NewReader(stream)
		if err != nil {
			return damaged(err)
		}
	}

	spooled := bufio.NewWriterSize(&a.spool, bufferSize)
	if err := a.walkStream(io.TeeReader(stream, spooled), visit); err != nil {
		return err
	}
	a.spool.isWhole = true

	return spooled.Flush()
}

func (a *archive) walkStream(stream io.Reader, visit func(entry) error) error {
	if a.single == "" {
		return walkTar(stream, visit)
	}

	plain := attributes{uid: unchanged, gid: unchanged, mode: unchanged}

	return visit(entry{name: a.single, content: stream, attributes: plain})
}

// A cancelableFile is a file whose reads fail once ctx ends.
type cancelableFile struct {
	ctx  context.Context
	file *os.File
}

func (s cancelableFile) ReadAt(p []byte, offset int64) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}

	return s.file.ReadAt(p, offset)
}

func damaged(err error) error {
	return fmt.Errorf("it is damaged, or is not what its name says: %w", err)
}

// relative drops a leading slash, as tar and unzip do.
func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

func walkTar(stream io.Reader, visit func(entry) error) error {
	reader := tar.NewReader(stream)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return checkTrailer(stream)
		}
		if err != nil {
			return damaged(err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}

		if err := visit(tarEntry(header, reader)); err != nil {
			return err
		}
	}
}

// checkTrailer reads past the padding after the last entry, since gzip's checksum comes only there.
func checkTrailer(stream io.Reader) error {
	const maxPadding = 1 << 20

	_, err := io.CopyN(io.Discard, stream, maxPadding)
	if errors.Is(err, gzip.ErrChecksum) {
		return damaged(err)
	}

	return nil
}

func tarEntry(header *tar.Header, content io.Reader) entry {
	e := entry{
		kind:       special,
		name:       relative(header.Name),
		target:     header.Linkname,
		size:       header.Size,
		content:    content,
		attributes: attributes{uid: header.Uid, gid: header.Gid, mode: int(header.Mode & 0o7777)},
		user:       header.Uname,
		group:      header.Gname,
		modified:   header.ModTime,
	}

	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.kind = regularFile
	case tar.TypeDir:
		e.kind = folder
	case tar.TypeSymlink:
		e.kind = symbolicLink
	case tar.TypeLink:
		e.kind = hardLink
		e.target = relative(header.Linkname)
	}

	return e
}

func walkZip(whole *io.SectionReader, visit func(entry) error) error {
	reader, err := zip.NewReader(whole, whole.Size())
	if err != nil {
		return damaged(err)
	}

	for _, file := range reader.File {
		if err := visitZipEntry(file, visit); err != nil {
			return err
		}
	}

	return nil
}

func visitZipEntry(file *zip.File, visit func(entry) error) error {
	content, err := file.Open()
	if err != nil {
		return damaged(err)
	}
	defer content.Close()

	e := entry{
		name:       relative(file.Name),
		size:       int64(file.UncompressedSize64),
		content:    content,
		attributes: attributes{uid: unchanged, gid: unchanged, mode: unchanged},
		modified:   file.Modified,
	}

	// Only a Unix system records modes.
	const madeOnUnix = 3
	if file.CreatorVersion>>8 == madeOnUnix && file.Mode().Perm() != 0 {
		e.mode = int(file.Mode().Perm())
	}

	switch file.Mode().Type() {
	case 0:
		e.kind = regularFile
	case fs.ModeDir:
		e.kind = folder
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, unix.PathMax))
		if err != nil {
			return damaged(err)
		}
		e.kind = symbolicLink
		e.target = string(target)
	default:
		e.kind = special
	}

	return visit(e)
}
