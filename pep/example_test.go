package pep_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	stateDir := must(os.MkdirTemp("", "example-"))
	defer os.RemoveAll(stateDir)

	gateway := must(pep.Open(ctx, pep.Options{StateDir: stateDir}))
	defer func() { fmt.Println("shut down:", gateway.Shutdown(ctx)) }()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	gateway.Serve(pep.Listeners{Proxy: listener})

	m := must(gateway.Authority().Create(ctx, permits.Proposal{
		File:     []byte("{tools: [], grants: [{url: 'https://docs.example.com'}]}"),
		Approver: "alice",
	}))
	proxy := must(url.Parse(m.ProxyURL(listener.Addr().String())))
	agent := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
	try := func() {
		response, err := agent.Get("http://elsewhere.example.com/")
		if err != nil {
			panic(err)
		}
		defer response.Body.Close()
		fmt.Println(response.StatusCode, response.Header.Get("Proxy-Status"))
	}

	try()
	must(gateway.Authority().Revoke(ctx, m.ID, "alice"))
	agent.CloseIdleConnections()
	try()
	// Output:
	// 403 egress-pep; error=http_request_denied; details="out_of_authority"
	// 403 egress-pep; error=http_request_denied; details="mission_inactive"
	// shut down: <nil>
}
