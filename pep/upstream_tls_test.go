package pep_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/pep"
)

func TestAnUpstreamsTLSTermsAreNamed(t *testing.T) {
	for cause, terms := range map[string]*tls.Config{
		"client certificate": {MaxVersion: tls.VersionTLS12, ClientAuth: tls.RequireAnyClientCert},
		"RSA key exchange":   {MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}},
		"neither TLS 1.2":    {MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11},
	} {
		t.Run(cause, func(t *testing.T) {
			w := &world{t: t, dir: t.TempDir()}
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }))
			server.TLS = terms
			server.StartTLS()
			defer server.Close()
			must(0, os.WriteFile(w.path("root"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
			w.gateway = must(pep.Open(t.Context(), pep.Options{StateDir: w.path("state"), Config: fmt.Appendf(nil,
				"lease: 1m\nlimits: {disk_reserve_bytes: 1}\nupstream: {allow_private: 127.0.0.0/8, resolver: '127.0.0.1:1', ca_files: [%s], resolve: {example.com: %s}}",
				w.path("root"), server.Listener.Addr())}))
			t.Cleanup(w.stop)
			listener := must(net.Listen("tcp", "127.0.0.1:0"))
			w.proxy = listener.Addr().String()
			w.gateway.Serve(pep.Listeners{Proxy: listener})

			a := w.agent("grants: [{url: 'https://example.com', methods: [GET]}]")
			a.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: w.roots()}
			response, err := a.client.Do(request("GET https://example.com/"))
			must(0, err)
			defer response.Body.Close()
			if body := string(must(io.ReadAll(response.Body))); !strings.Contains(body, cause) || !strings.Contains(body, `"next_action":"none"`) {
				t.Errorf("got %s", body)
			}
		})
	}
}
