package socks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestReadRequest(t *testing.T) {
	for _, c := range []struct {
		wire string
		want Request
		err  error
	}{
		{"\x05\x01\x00\x01\xc0\x00\x02\x01\x01\xbb", Request{Connect, "192.0.2.1", 443}, nil},
		{"\x05\x02\x00\x04" + strings.Repeat("\x00", 15) + "\x01\x00\x16", Request{Bind, "[::1]", 22}, nil},
		{"\x05\x03\x00\x03\x06a.test\x00\x35", Request{UDPAssociate, "a.test", 53}, nil},
		{"\x05\x01\x00\x03\x03::1\x00\x50", Request{Connect, "[::1]", 80}, nil},
		{"\x05\x01\x00\x03\x00\x00\x50", Request{Connect, "", 80}, nil},
		{"\x05\x01\x00\x02", Request{}, ErrAddressType},
		{"\x05\x01\x01\x01", Request{}, ErrMalformed},
		{"GET / HTTP/1.1", Request{}, ErrMalformed},
		{"\x05\x01\x00\x03\x06a.t", Request{}, io.ErrUnexpectedEOF},
	} {
		if got, err := ReadRequest(strings.NewReader(c.wire)); !errors.Is(err, c.err) || (err == nil && got != c.want) {
			t.Errorf("%q: got %+v, %v", c.wire, got, err)
		}
	}
}

func TestReadGreeting(t *testing.T) {
	for wire, want := range map[string]Method{"\x05\x03\x00\x01\x02": Password, "\x05\x02\x01\x00": Anonymous, "\x05\x01\x01": NoMethod, "\x05\x00": NoMethod} {
		if got, err := ReadGreeting(strings.NewReader(wire)); got != want || err != nil {
			t.Errorf("%q: got %d, %v", wire, got, err)
		}
	}
}

func TestAHandshakeIsReadExactlyOrNotAtAll(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	read := func(from io.Reader) (string, Request, error) {
		_, greetingErr := ReadGreeting(from)
		password, passwordErr := ReadPassword(from)
		request, err := ReadRequest(from)
		return password, request, errors.Join(greetingErr, passwordErr, err)
	}
	rapid.Check(t, func(t *rapid.T) {
		field := rapid.SliceOfN(rapid.Byte(), 0, 255)
		methods, user, password, early := field.Draw(t, "methods"), field.Draw(t, "user"), field.Draw(t, "password"), field.Draw(t, "early")
		want := Request{Connect, rapid.StringMatching(`[a-z.]{0,255}`).Draw(t, "host"), rapid.Uint16().Draw(t, "port")}
		counted := func(wire, field []byte) []byte { return append(append(wire, byte(len(field))), field...) }
		wire := counted(counted(append(counted([]byte{5}, methods), 1), user), password)
		wire = binary.BigEndian.AppendUint16(counted(append(wire, 5, 1, 0, 3), []byte(want.Host)), want.Port)

		from := bytes.NewReader(append(wire, early...))
		if gotPassword, got, err := read(iotest.HalfReader(from)); err != nil || gotPassword != string(password) || got != want || from.Len() != len(early) {
			t.Fatalf("got %q and %+v, with %d bytes left: %v", gotPassword, got, from.Len(), err)
		}
		if _, _, err := read(bytes.NewReader(wire[:rapid.IntRange(0, len(wire)-1).Draw(t, "cut")])); err == nil {
			t.Fatal("a handshake that was cut short was accepted")
		}
	})
}
