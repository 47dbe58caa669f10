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
// nothing for it. The zero Known recognises none. It serves one request at a time.
type Known struct {
	chunk []byte
	size  int64
	// A small body is kept whole. Of a large one, only its hash is.
	body []byte
	seed maphash.Seed
	hash uint64
}

// Remember returns what recognises body. The caller may then overwrite body.
func Remember(body []byte) Known {
	chunk := make([]byte, min(max(len(body), minChunk), maxChunk))
	if len(body) < bulk.Large {
		return Known{chunk: chunk, size: int64(len(body)), body: bytes.Clone(body)}
	}

	seed := maphash.MakeSeed()

	return Known{chunk: chunk, size: int64(len(body)), seed: seed, hash: maphash.Bytes(seed, body)}
}

// A comparison says whether the body that is being read is the known one.
type comparison struct {
	same bool
	// consumed is what has been read of a body that differs. It is nil if that was not kept, and the
	// body must be asked for again.
	consumed io.Reader
}

// compare reads body until it is known whether it is the same. length is -1 if it was not announced.
func (k Known) compare(body io.Reader, length int64) (comparison, error) {
	if k.chunk == nil || length >= 0 && length != k.size {
		return comparison{consumed: bytes.NewReader(nil)}, nil
	}
	if k.size < bulk.Large {
		return k.compareBytes(body)
	}

	var hash maphash.Hash
	hash.SetSeed(k.seed)
	size, err := io.CopyBuffer(&hash, io.LimitReader(body, k.size+1), k.chunk)

	return comparison{same: size == k.size && hash.Sum64() == k.hash}, err
}

func (k Known) compareBytes(body io.Reader) (comparison, error) {
	matched := 0
	for {
		n, err := body.Read(k.chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return comparison{}, err
		}

		chunk := k.chunk[:n]
		if !bytes.HasPrefix(k.body[matched:], chunk) {
			return comparison{consumed: io.MultiReader(bytes.NewReader(k.body[:matched]), bytes.NewReader(chunk))}, nil
		}

		matched += n
		if err != nil {
			same := matched == len(k.body)

			return comparison{same: same, consumed: bytes.NewReader(k.body[:matched])}, nil
		}
	}
}
