package render

import "fmt"

const (
	// maxTemplate is the size of a template or a control file.
	maxTemplate = 16 << 20
	// maxTags is how many tags a template may have, and maxNesting how many sections may be open at once,
	// or parts a dotted name may have.
	maxTags    = 100_000
	maxNesting = 100
	// maxOutput is the size of all the files of one run, which wait in memory until the last is rendered.
	maxOutput = 256 << 20

	// maxValues is how many values of the data one template may reach.
	maxValues = 250_000
	// maxSteps is how many pieces, empty or not, one template may print. Sections inside one another
	// multiply their lists' lengths, and could take years without printing a byte.
	maxSteps = 2_000_000
)

// An output collects what one template prints.
type output struct {
	// room is how many more bytes it may take.
	room int
	// pieces are joined only on success, so that a refusal has cost no more memory than the limit.
	pieces [][]byte
	err    error
}

// pieceSize is that past which an output starts another piece.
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

// A pacer counts the pieces that a template prints. After a refusal it takes nothing more.
type pacer struct {
	out   *output
	steps int
}

func (p *pacer) Write(piece []byte) (int, error) {
	p.steps++
	if p.steps > maxSteps {
		return 0, fmt.Errorf("its sections repeat past the limit of %d steps", maxSteps)
	}
	if p.out.err != nil {
		return 0, p.out.err
	}

	return p.out.Write(piece)
}
