package render

import (
	"fmt"
	"io"
	"slices"
)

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
	// pieces are written one by one, so that the text is in memory only once.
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

func (o *output) isEmpty() bool {
	return !slices.ContainsFunc(o.pieces, func(piece []byte) bool { return len(piece) > 0 })
}

func (o *output) writeTo(w io.Writer) error {
	for _, piece := range o.pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}

	return nil
}
