package relay

import (
	"errors"
	"io"
	"net"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/socket"
)

func TestAResetCannotBeTakenBack(t *testing.T) {
	near, far := net.Pipe()
	c := &conn{Conn: near}
	socket.Reset(c)
	if err := c.SetLinger(-1); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a closed stream took a new setting: %v", err)
	}
	if sent, err := io.ReadAll(far); len(sent) > 0 || err != nil {
		t.Errorf("the other side got the orderly end %q: %v", sent, err)
	}
}
