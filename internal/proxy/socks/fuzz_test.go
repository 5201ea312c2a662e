package socks

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
)

// FuzzHandshake compares each reader with the message's layout, and shows that it takes no byte more.
func FuzzHandshake(f *testing.F) {
	for _, seed := range []string{
		"\x05\x02\x00\x02early", "\x05\x00", "\x01\x01u\x05tokenearly", "\x01\x00\xff", "\x05\x01\x00\x01\x7f\x00\x00\x01\x01\xbbearly",
		"\x05\x01\x00\x03\x06a.test\x00\x50", "\x05\x01\x00\x03\x03::1\x00\x50", "\x05\x03\x00\x04" + strings.Repeat("\x01", 18), "\x05\x01\x00\x09",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		from := bytes.NewReader(sent)
		taken := func() []byte { return sent[:len(sent)-from.Len()] }
		if method, err := ReadGreeting(iotest.OneByteReader(from)); err == nil {
			m := taken()
			if m[0] != Version5 || len(m) != 2+int(m[1]) || (method == Password) != bytes.Contains(m[2:], []byte{2}) ||
				(method == NoMethod) == bytes.ContainsAny(m[2:], "\x00\x02") {
				t.Fatalf("the greeting %q gave %d", m, method)
			}
		}
		from.Reset(sent)
		if password, err := ReadPassword(iotest.HalfReader(from)); err == nil {
			if m := taken(); m[0] != loginVersion || int(m[2+int(m[1])]) != len(password) || string(m[3+int(m[1]):]) != password {
				t.Fatalf("the login %q gave %q", m, password)
			}
		}
		from.Reset(sent)
		request, err := ReadRequest(iotest.OneByteReader(from))
		if err != nil {
			return
		}
		m := taken()
		address := m[4 : len(m)-2]
		addr, _ := netip.AddrFromSlice(address)
		host, size := addr.String(), map[byte]int{typeIPv4: 4, typeIPv6: 16, typeDomain: 1 + int(address[0])}[m[3]]
		if m[3] == typeDomain {
			host = string(address[1:])
		}
		if m[0] != Version5 || m[1] != byte(request.Command) || m[2] != 0 || len(address) != size ||
			(request.Host != host && request.Host != "["+host+"]") || request.Port != binary.BigEndian.Uint16(m[len(m)-2:]) {
			t.Fatalf("the request %q gave %+v", m, request)
		}
	})
}
