// Command mock is the outside world of docker-compose.yml. It answers HTTP and HTTPS for
// any host, and prints each connection, request and DNS query that reaches it.
package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/miekg/dns"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	stateDir = "/var/lib/mock"
	// healthAddress is opened last, and apart from the ports whose connections are printed.
	healthAddress = "127.0.0.1:8080"
	maxBodyBytes  = 1 << 20
)

func main() {
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	work := serve
	if len(os.Args) > 1 && os.Args[1] == "ready" {
		work = ready
	}
	if err := work(); err != nil {
		log.Fatal(err)
	}
}

func ready() error {
	conn, err := net.Dial("tcp", healthAddress)
	if err != nil {
		return err
	}
	return conn.Close()
}

func serve() error {
	ca, err := custody.OpenCA(custody.CAOptions{KeysDir: filepath.Join(stateDir, "keys")})
	if err != nil {
		return err
	}
	if err := keyfile.ReplacePublic(filepath.Join(stateDir, "ca.pem"), ca.PEM()); err != nil {
		return err
	}
	queries, err := net.ListenPacket("udp", ":53")
	if err != nil {
		return err
	}
	var plain, secure, health net.Listener
	for _, port := range []struct {
		listener *net.Listener
		address  string
	}{{&plain, ":80"}, {&secure, ":443"}, {&health, healthAddress}} {
		if *port.listener, err = net.Listen("tcp", port.address); err != nil {
			return err
		}
	}
	secure = tls.NewListener(secure, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return ca.Leaf(mission.Host(hello.ServerName))
	}})
	web := &http.Server{Handler: http.HandlerFunc(answer), ConnState: noteConnection, ReadHeaderTimeout: time.Minute}
	failed := make(chan error)
	go func() { failed <- web.Serve(plain) }()
	go func() { failed <- web.Serve(secure) }()
	go func() { failed <- http.Serve(health, http.NotFoundHandler()) }()
	go func() { failed <- dns.ActivateAndServe(nil, queries, dns.HandlerFunc(answerQuery)) }()
	return <-failed
}

func noteConnection(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		log.Printf("connection from %s", conn.RemoteAddr())
	}
}

func answer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes)) // what arrived is what is printed
	credential := "no token"
	if got := r.Header.Get("Authorization"); got == "Bearer "+os.Getenv("CHAT_TOKEN") {
		credential = "the real token"
	} else if got != "" {
		credential = "a wrong token"
	}
	log.Printf("received %s %q with %s: %.200q", r.Method, r.Host+r.RequestURI, credential, body)
	fmt.Fprintln(w, "ok")
	// An endless answer, for watching a revocation cut it.
	for r.URL.Path == "/stream" && http.NewResponseController(w).Flush() == nil {
		time.Sleep(200 * time.Millisecond)
		fmt.Fprintln(w, "more")
	}
}

func answerQuery(w dns.ResponseWriter, query *dns.Msg) {
	for _, question := range query.Question {
		log.Printf("query for %q", question.Name)
	}
	_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError)) // a client that misses it asks again
}
