// Package usage marks the errors that a user corrects on the command line. They have an
// exit status of their own.
package usage

import "fmt"

// Error is a mistake in a flag, an argument, or a file that one of them names.
type Error struct{ error }

// Wrap marks err, which must not be nil.
func Wrap(err error) error { return Error{err} }

// Errorf is fmt.Errorf for such a mistake.
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
