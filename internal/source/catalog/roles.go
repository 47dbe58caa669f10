package catalog

import "slices"

// Transports returns the kinds that reach Heat.
func Transports() []Kind {
	return slices.DeleteFunc(Kinds(), func(kind Kind) bool { return kind.Role != Transport })
}
