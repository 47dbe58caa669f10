package results

// Record and these methods let the tests leave and read what an earlier process would have.
type Record = record

func (s Settings) Marker(id string) string       { return s.files(id).marker() }
func (s Settings) ResultFile(id string) string   { return s.files(id).result() }
func (s Settings) RecordFile(id string) string   { return s.files(id).record() }
func (s Settings) NotifiedFile(id string) string { return s.files(id).notified() }
func (s Settings) LedgerFile() string            { return ledgerPath(s.Dir) }

func (r Record) Encode() string { return string(r.encode()) }
