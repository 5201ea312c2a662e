package frontend

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestASOCKSHandshakeHasOneTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, client) }()
		// Each byte comes well within the limit, and the password never ends.
		go func() {
			for _, one := range []byte("\x05\x01\x02\x01\x00\xffpassword") {
				if _, err := client.Write([]byte{one}); err != nil {
					return
				}
				time.Sleep(headerWait / 8)
			}
		}()
		started := time.Now()
		gateway := &Server{Closing: t.Context()}
		(&Entrance{server: gateway}).serveProxy(&clientConn{Conn: server, server: gateway})
		if _, err := server.Write(nil); time.Since(started) != headerWait || err == nil {
			t.Errorf("it ended after %s, and a write gave %v", time.Since(started), err)
		}
		time.Sleep(headerWait) // on the test's own clock, until the client has noticed
	})
}
