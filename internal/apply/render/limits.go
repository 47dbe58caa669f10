package render

import (
	"context"
	"fmt"
)

const (
	// maxTemplate is the size of a template or a control file.
	maxTemplate = 16 << 20
	// maxOutput is the size of all the files of one run, which wait in memory until the last is rendered.
	maxOutput = 256 << 20
	// maxNesting is how many sections may be open at once, and how many parts a dotted name may have.
	maxNesting = 100
	// maxValues is how many values of the data one template may reach.
	maxValues = 250_000
	// maxSteps is how many pieces, empty or not, one template may print. Sections inside one another
	// multiply their lists' lengths, and could take years without printing a byte.
	maxSteps = 10_000_000
)

// An output collects what one template prints. After a refusal it takes nothing more.
type output struct {
	ctx context.Context
	// room is how many more bytes it may take.
	room  int
	steps int
	text  []byte
	err   error
}

func (o *output) Write(piece []byte) (int, error) {
	if o.err == nil {
		o.err = o.admit(len(piece))
	}
	if o.err != nil {
		return 0, o.err
	}

	o.room -= len(piece)
	o.steps++
	o.text = append(o.text, piece...)

	return len(piece), nil
}

func (o *output) admit(size int) error {
	switch {
	case size > o.room:
		return fmt.Errorf("with this file, the output passes the limit of %d MiB", maxOutput>>20)
	case o.steps >= maxSteps:
		return fmt.Errorf("its sections repeat past the limit of %d steps", maxSteps)
	case o.ctx.Err() != nil:
		return context.Cause(o.ctx)
	}

	return nil
}
