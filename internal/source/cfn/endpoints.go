package cfn

// Endpoints returns the URLs that the source's key is configured for.
func (s *Source) Endpoints() []string {
	primary, err := s.primaryURL()
	if err != nil {
		return s.opts.Fallbacks
	}

	return append([]string{primary}, s.opts.Fallbacks...)
}
