package jsondoc

import "encoding/json"

// Encode returns record as encoding/json writes it.
func Encode[T any](record T) (Value, error) {
	data, err := json.Marshal(record)
	if err != nil {
		return Value{}, err
	}

	return Take(data)
}

// Decode is the reverse of Encode. It returns the zero T if v is absent or has another shape.
func Decode[T any](v Value) T {
	var record, zero T
	if json.Unmarshal([]byte(v.Compact()), &record) != nil {
		return zero
	}

	return record
}
