package custody

import "context"

// Read returns the secret as it is now, for a use outside any credential. Nothing is
// kept, so a command runs each time. Its error names the place, never the value.
func (s Source) Read(ctx context.Context) (string, error) {
	return (&secretSource{Source: s}).read(ctx)
}
