package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// millis reads a column of Unix milliseconds.
type millis struct{ into *time.Time }

func (m millis) Scan(value any) error {
	number, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time column holds %T", value)
	}
	*m.into = time.UnixMilli(number).UTC()
	return nil
}

// asJSON reads and writes a column of JSON text.
type asJSON[T any] struct{ target *T }

func (j asJSON[T]) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("a JSON column holds %T", value)
	}
	return json.Unmarshal([]byte(text), j.target)
}

func (j asJSON[T]) Value() (driver.Value, error) {
	encoded, err := json.Marshal(j.target)
	return string(encoded), err
}

func jsonColumn[T any](target *T) asJSON[T] { return asJSON[T]{target} }
