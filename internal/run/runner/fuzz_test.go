package runner

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzPublishedPorts(f *testing.F) {
	for _, seed := range []string{"8080", "80:08080", "0", "65536", "127.0.0.1:80:80", ":1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, flag string) {
		p, err := parsePublication(flag)
		if err != nil {
			return
		}
		ports := strings.Split(flag, ":")
		if len(ports) > 2 || fmt.Sprint(p.hostPort) != strings.TrimLeft(ports[0], "0") || fmt.Sprint(p.port) != strings.TrimLeft(ports[len(ports)-1], "0") {
			t.Fatalf("read as %d:%d", p.hostPort, p.port)
		}
	})
}
