// Command bareproxy is the benchmark's baseline: goproxy's own interception, with a
// certificate cache and pooled connections, and no policy or log.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/elazarl/goproxy"
)

type certificates struct{ byHost sync.Map }

func (c *certificates) Fetch(host string, generate func() (*tls.Certificate, error)) (*tls.Certificate, error) {
	if known, ok := c.byHost.Load(host); ok {
		return known.(*tls.Certificate), nil
	}
	made, err := generate()
	if err == nil {
		c.byHost.Store(host, made)
	}
	return made, err
}

func main() {
	listen := flag.String("listen", "", "the proxy's `address`")
	caFile := flag.String("ca", "", "the PEM `file` of the CA that signs for it, and for the upstreams")
	flag.Parse()
	pem, err := os.ReadFile(*caFile)
	if err != nil {
		log.Fatal(err)
	}
	ca, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)

	proxy := goproxy.NewProxyHttpServer()
	proxy.CertStore, proxy.Logger, proxy.ConnectDial = &certificates{}, log.New(io.Discard, "", 0), nil
	proxy.Tr = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 128, DisableCompression: true,
		// Every host is on loopback.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}
	intercept := &goproxy.ConnectAction{Action: goproxy.ConnectMitm, TLSConfig: goproxy.TLSConfigFromCA(&ca)}
	proxy.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) { return intercept, host })
	log.Fatal(http.ListenAndServe(*listen, proxy))
}
