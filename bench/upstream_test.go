//go:build linux

package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/mission"
)

// Responses from apiHost are scrubbed, since a credential may go there. filesHost has none.
const (
	apiHost   = "api.bench.test"
	filesHost = "files.bench.test"
	bulkBytes = 64 << 20
)

// rig is the outside world: nginx for speed, and a server of our own for streams.
type rig struct {
	b   *testing.B
	dir string
	// ca signs for the upstreams and for every proxy.
	ca    *custody.CA
	roots *x509.CertPool
	// nginx and streams are ports.
	nginx, streams string
}

func newRig(b *testing.B) *rig {
	// Not b.TempDir, whose parent the servers' own users could not enter.
	dir, err := os.MkdirTemp("", "egress-pep-rig-")
	must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(b, os.Chmod(dir, 0o755))
	r := &rig{b: b, dir: dir, roots: x509.NewCertPool()}
	r.ca, err = custody.OpenCA(custody.CAOptions{KeysDir: r.path("keys")})
	must(b, err)
	r.roots.AppendCertsFromPEM(r.ca.PEM())
	r.write("ca.crt", r.ca.PEM())
	r.startNginx()
	r.startStreams()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name string, content []byte) string {
	must(r.b, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	must(r.b, os.WriteFile(r.path(name), content, 0o644))
	return r.path(name)
}

// text is base64, in which the scrubber's first bytes often match.
func text(size int) []byte {
	raw := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // it never fails
	return base64.StdEncoding.AppendEncode(nil, raw)[:size]
}

func (r *rig) startNginx() {
	address := freeAddress(r.b)
	r.nginx = portOf(address)
	var servers strings.Builder
	for _, host := range []string{apiHost, filesHost} {
		leaf, err := r.ca.Leaf(mission.Host(host))
		must(r.b, err)
		key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
		must(r.b, err)
		pair := r.write(host+".pem", append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...))
		fmt.Fprintf(&servers, `server {
			listen %s ssl; server_name %s; ssl_certificate %s; ssl_certificate_key %[3]s;
			location /read/ { return 200 '%s'; }
			location /write/ { return 200 '{"ok":true}'; }
			location /bulk/ { root %s; }
		}`, address, host, pair, text(1024), r.dir)
	}
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr; events { worker_connections 4096; }
		http {
			access_log off; client_max_body_size 0; keepalive_requests 100000000; default_type application/json; ssl_protocols TLSv1.3;
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			%s
		}`, &servers)
	start(r.b, address, exec.Command("nginx", "-e", "stderr", "-p", r.dir, "-c", r.write("nginx.conf", []byte(config))))
}

const eventsPerStream = 500

// startStreams serves /idle, which says one line and waits; /events, whose lines hold the
// time when they were sent; /push, which takes any body; and the repositories under /acme/.
func (r *rig) startStreams() {
	routes := http.NewServeMux()
	say := func(w http.ResponseWriter) error {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %d\n\n", time.Since(epoch))
		return http.NewResponseController(w).Flush()
	}
	routes.HandleFunc("/idle", func(w http.ResponseWriter, r *http.Request) {
		if say(w) == nil {
			<-r.Context().Done()
		}
	})
	routes.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < eventsPerStream && say(w) == nil; i++ {
			time.Sleep(2 * time.Millisecond)
		}
	})
	routes.HandleFunc("/push", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body) // the client checks the size
		fmt.Fprint(w, size)
	})
	git, err := exec.LookPath("git")
	must(r.b, err)
	routes.Handle("/acme/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + r.path("git"), "GIT_HTTP_EXPORT_ALL=1"}})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.b, err)
	r.streams = portOf(listener.Addr().String())
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0)}
	secured := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return r.ca.Leaf(mission.Host(hello.ServerName))
	}}
	go func() { _ = server.Serve(tls.NewListener(listener, secured)) }()
	r.b.Cleanup(func() { _ = server.Close() })
}

// epoch lets a client and the upstream, which share this process, share a monotonic clock.
var epoch = time.Now()

var writeBody = fmt.Appendf(nil, `{"group":"audit-committee","urgent":false,"text":"%s"}`, bytes.Repeat([]byte("The packet is ready. "), 95))
