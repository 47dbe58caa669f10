package render

import "fmt"

const (
	// maxTemplate is the size of a template or a control file.
	maxTemplate = 16 << 20
	// maxOutput is the size of all the files of one run, which wait in memory until the last is rendered.
	maxOutput = 256 << 20
)

// An output collects what one template prints.
type output struct {
	// room is how many more bytes it may take.
	room int
	// pieces are joined only on success, so that a refusal has cost no more memory than the limit.
	pieces [][]byte
	err    error
}

// pieceSize is the size at which an output starts another piece.
const pieceSize = 256 << 10

func (o *output) Write(text []byte) (int, error) {
	if len(text) > o.room {
		o.err = fmt.Errorf("with this file, the output passes the limit of %d MiB", maxOutput>>20)

		return 0, o.err
	}
	o.room -= len(text)

	last := len(o.pieces) - 1
	if last < 0 || len(o.pieces[last])+len(text) > pieceSize {
		o.pieces = append(o.pieces, nil)
		last++
	}
	o.pieces[last] = append(o.pieces[last], text...)

	return len(text), nil
}
