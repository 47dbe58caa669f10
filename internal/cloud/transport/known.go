package transport

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
)

// A body is compared with the known one in chunks of a size between these.
const (
	minChunk = 512
	maxChunk = 16 << 10
)

// Known recognises the body of an earlier reply as it arrives, so that an unchanged poll allocates
// nothing for it. The zero Known recognises none.
type Known struct {
	// A small body is kept whole. Of a large one, only its size and hash are.
	body []byte
	size int64
	seed maphash.Seed
	hash uint64
}

// Remember returns what recognises body. The caller may then overwrite body.
func Remember(body []byte) Known {
	if len(body) < bulk.Large {
		return Known{body: append([]byte{}, body...)}
	}

	seed := maphash.MakeSeed()

	return Known{size: int64(len(body)), seed: seed, hash: maphash.Bytes(seed, body)}
}

// A comparison is how a body that is being read stands to the known one.
type comparison struct {
	same bool
	// consumed is what has been read of a body that differs. It is nil if that was not kept, and the
	// body must be asked for again.
	consumed io.Reader
}

// compare reads body until it is known whether it is the same. length is -1 if it was not announced.
func (k Known) compare(body io.Reader, length int64) (comparison, error) {
	if k.size == 0 {
		return k.compareBytes(body)
	}
	if length >= 0 && length != k.size {
		return comparison{consumed: bytes.NewReader(nil)}, nil
	}

	var hash maphash.Hash
	hash.SetSeed(k.seed)
	size, err := io.Copy(&hash, io.LimitReader(body, k.size+1))

	return comparison{same: size == k.size && hash.Sum64() == k.hash}, err
}

func (k Known) compareBytes(body io.Reader) (comparison, error) {
	buffer := make([]byte, min(max(len(k.body), minChunk), maxChunk))
	matched := 0

	for {
		n, err := body.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return comparison{}, err
		}

		chunk := buffer[:n]
		if !bytes.HasPrefix(k.body[matched:], chunk) {
			return comparison{consumed: io.MultiReader(bytes.NewReader(k.body[:matched]), bytes.NewReader(chunk))}, nil
		}

		matched += n
		if err != nil {
			same := k.body != nil && matched == len(k.body)

			return comparison{same: same, consumed: bytes.NewReader(k.body[:matched])}, nil
		}
	}
}
