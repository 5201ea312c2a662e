package sandbox

import (
	"bytes"
	"encoding/gob"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// FuzzASetupArrivesAsItWasSent covers arguments and variables that are not UTF-8.
func FuzzASetupArrivesAsItWasSent(f *testing.F) {
	f.Add("sh\x00-c\x00\x00\xff", "A=1\x00B==\xff\x00A=2\x00=x\x00bare\x00C=")
	f.Fuzz(func(t *testing.T, command, environ string) {
		entries := strings.Split(environ, "\x00")
		sent := setup{Command: strings.Split(command, "\x00"), Env: parseEnviron(entries)}
		var wire bytes.Buffer
		c := &channel{encoder: gob.NewEncoder(&wire), decoder: gob.NewDecoder(iotest.OneByteReader(&wire))}
		if err := send(c, sent); err != nil {
			t.Fatal(err)
		}
		got, err := receive[setup](c)
		if err != nil || !slices.Equal(got.Command, sent.Command) || !maps.Equal(parseEnviron(got.Env.entries()), sent.Env) {
			t.Fatalf("%+v arrived as %+v, %v", sent, got, err)
		}
		for _, entry := range got.Env.entries() {
			if !slices.Contains(entries, entry) {
				t.Fatalf("%q is not of the environment", entry)
			}
		}
	})
}
