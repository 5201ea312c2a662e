package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/permits"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClosingTheConsoleEndsItsStreamsAndFinishesOtherRequests(t *testing.T) {
	dir := t.TempDir()
	setup := &local.Setup{ConfigPath: filepath.Join(dir, "gateway.yaml"), StatePath: filepath.Join(dir, "state"), Logger: zap.NewNop(), Notef: t.Logf}
	must(t, os.WriteFile(setup.ConfigPath, []byte("limits: {shutdown: 10m}"), 0o600))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	links, served := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(links)
		served <- Local{Setup: setup, Caller: admin.Caller{Name: "alice", Role: permits.Admin}, OnReady: func(_, link string, _ func() string) { links <- link }}.Serve(ctx)
	}()
	origin, secret, ready := strings.Cut(<-links, Path+"#link=")
	if !ready {
		t.Fatal(<-served)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Hour}}
	call := func(method, path string, body io.Reader) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), method, origin+path, body)
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + secret}, "Content-Type": {"application/yaml"}, "Expect": {"100-continue"}}
		response, err := client.Do(request)
		must(t, err)
		return response
	}
	session := call("POST", Path+"session", nil)
	defer session.Body.Close()
	var signedIn struct{ Token string }
	must(t, json.NewDecoder(session.Body).Decode(&signedIn))
	secret = signedIn.Token
	stream := call("GET", "/v1/audit/stream", nil)
	defer stream.Body.Close()
	streamBody := stream.Body

	// The body is first read when the handler asks for it, and arrives only after the stream has ended.
	streamEnded := make(chan error, 1)
	body := readerFunc(func(p []byte) (int, error) {
		interrupt()
		events, err := io.ReadAll(streamBody)
		if bytes.Contains(events, []byte("problem")) {
			err = errors.New(string(events))
		}
		streamEnded <- err
		return copy(p, "tools: []"), io.EOF
	})
	request := call("POST", "/v1/missions", body)
	defer request.Body.Close()
	if request.StatusCode != http.StatusCreated || stream.StatusCode != http.StatusOK {
		t.Fatalf("the request got %s, and the stream %s", request.Status, stream.Status)
	}
	must(t, errors.Join(<-streamEnded, <-served))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
