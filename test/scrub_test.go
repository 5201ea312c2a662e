package test

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

const credentialed = accepted + `
grants:
  - {url: "https://api.test", methods: [GET, HEAD, WEBSOCKET], params: any, legs: [], credential: chat}
  - {url: "https://api.test/open/**"}
  - {url: "https://erp.test", credential: erp}
  - {url: "https://docs.test"}
`

var maskedChat = strings.Repeat("*", len(chatSecret))

func TestAnEchoedSecretIsReplacedEverywhere(t *testing.T) {
	const password = "p@ss/word+0f6a 77"
	w := newWorld(t)
	w.write("erp.secret", password)
	w.upstream.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		whole := r.Header.Get("Authorization")
		secret := strings.TrimPrefix(whole, "Bearer ")
		if _, password, isBasic := r.BasicAuth(); isBasic {
			secret = password
		}
		w.Header().Set("Trailer", "X-Late, Set-Cookie")
		w.Header().Set("X-Echo", whole)
		w.Header().Set("Location", "/login?key="+url.QueryEscape(secret))
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("X-"+chatSecret, "in a name")
		w.WriteHeader(http.StatusUnauthorized)
		// One byte to a chunk.
		for _, b := range []byte(fmt.Sprintln("<", whole, secret, url.QueryEscape(whole), url.PathEscape(secret), base64.StdEncoding.EncodeToString([]byte("x:"+secret)), ">")) {
			_, _ = w.Write([]byte{b})
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set("X-Late", secret)
	})
	g, m, _ := w.served(credentialed)
	for _, a := range []*agent{g.agent(m), g.agent(m).overHTTP1()} {
		r := a.get("https://api.test/")
		contains(t, r.body, "< Bearer "+maskedChat+" "+maskedChat+" Bearer+"+maskedChat, " >\n")
		equal(t, "header and trailer", r.header.Get("X-Echo")+r.trailer.Get("X-Late"), "Bearer "+maskedChat+maskedChat)
		basic := a.get("https://erp.test/")
		equal(t, "statuses", r.code+basic.code, 2*http.StatusUnauthorized)
		basic.header.Del("X-" + chatSecret)
		seen := strings.ToLower(fmt.Sprint(r.body, r.header, r.trailer, basic.body, basic.header, basic.trailer))
		for _, never := range []string{"7c1f09", "0f6a", "cookie", "Y2hhdC1z", base64.StdEncoding.EncodeToString([]byte("agent:" + password))[8:20]} {
			if strings.Contains(seen, strings.ToLower(never)) {
				t.Errorf("%q is in %s", never, seen)
			}
		}
	}
	// Without a credential, cookies are the agent's own business.
	equal(t, "a cookie", g.agent(m).get("https://docs.test/").header.Get("Set-Cookie"), "session=1")
}

func TestASecretCannotBeReadBackUnderAnotherGrant(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/open/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "last seen: "+chatSecret) })
	_, _, a := w.served(credentialed)
	r := passes(t, a.get("https://api.test/open/log"))
	equal(t, "body", r.body, "last seen: "+maskedChat)
	equal(t, "length", r.header.Get("Content-Length"), fmt.Sprint(len(r.body)))
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func TestScrubbedStreamsStayStreams(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(credentialed)
	for name, compress := range map[string]func(io.Writer) compressor{
		"gzip":         func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"gzip/members": func(w io.Writer) compressor { return gzipMembers{gzip.NewWriter(w), w} },
		"deflate":      func(w io.Writer) compressor { return zlib.NewWriter(w) },
		"deflate/bare": func(w io.Writer) compressor { return mustFlate(t, w) },
	} {
		pieces := make(chan string)
		w.upstream.routes.HandleFunc("/"+name, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", strings.Split(name, "/")[0])
			out := compress(w)
			defer out.Close()
			_ = http.NewResponseController(w).Flush()
			for piece := range pieces {
				_, _ = io.WriteString(out, piece)
				_, _ = out.Flush(), http.NewResponseController(w).Flush()
			}
		})
		// Each piece is written only after the client has all that it may have.
		body := a.open("https://api.test/" + name)
		pieces <- "data: one\n"
		nextLine(t, body, "data: one")
		pieces <- "data: two\n" + chatSecret[:9]
		nextLine(t, body, "data: two")
		pieces <- chatSecret[9:] + "\n" + chatSecret[:4]
		nextLine(t, body, maskedChat)
		close(pieces)
		rest, err := io.ReadAll(body)
		must(t, err)
		equal(t, "the end", string(rest), chatSecret[:4])
	}
}

// gzipMembers ends a member at each flush.
type gzipMembers struct {
	*gzip.Writer
	to io.Writer
}

func (m gzipMembers) Flush() error {
	defer m.Reset(m.to)
	return m.Close()
}

func mustFlate(t *testing.T, w io.Writer) *flate.Writer {
	writer, err := flate.NewWriter(w, flate.BestSpeed)
	if err != nil {
		t.Error(err)
	}
	return writer
}

func TestOnlyCodingsThatCanBeSearchedAreUsed(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/brotli", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "opaque")
	})
	_, _, a := w.served(credentialed)
	for _, tc := range []struct{ target, headers, want string }{
		{"https://api.test/", "Accept-Encoding: br, gzip;q=0.5, zstd", "gzip"},
		{"https://api.test/", "Accept-Encoding: zstd", "identity"},
		{"https://api.test/", "Accept-Encoding: gzip\nRange: bytes=0-1", "identity"},
		{"https://docs.test/", "Accept-Encoding: br, zstd", "br, zstd"},
	} {
		passes(t, a.get(tc.target, strings.Split(tc.headers, "\n")...))
		equal(t, tc.headers, w.upstream.last().header.Get("Accept-Encoding"), tc.want)
	}
	refused(t, a.get("https://api.test/brotli"), http.StatusBadGateway, "channel_failure")
	equal(t, "without a credential", passes(t, a.get("https://docs.test/brotli")).body, "opaque")
}

func TestWebSocketMessagesAreScrubbed(t *testing.T) {
	w := newWorld(t)
	padding := strings.Repeat(".", 32<<10-5)
	w.upstream.routes.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		for _, message := range []string{"ends like " + chatSecret[:4], padding + chatSecret + padding} {
			if _, _, err := conn.Read(r.Context()); err != nil || conn.Write(r.Context(), websocket.MessageText, []byte(message)) != nil {
				return
			}
		}
	})
	_, _, a := w.served(credentialed)
	conn, _, err := websocket.Dial(t.Context(), "wss://api.test/socket", &websocket.DialOptions{ //nolint:bodyclose // the library owns it
		HTTPClient: a.client, CompressionMode: websocket.CompressionContextTakeover,
	})
	must(t, err)
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for _, want := range []string{"ends like " + chatSecret[:4], padding + maskedChat + padding} {
		got, err := echo(conn, "next")
		must(t, err)
		equal(t, "the message is as wanted", got == want, true)
	}
}

func TestTheKeyOfABasicPairIsScrubbedOnEitherSide(t *testing.T) {
	const key = "0123456789abcdef0123456789abcdef"
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprint(w, user, " and ", password)
	})
	w.configure("credentials", "{api: {type: basic, hosts: api.test, file: pair}}")
	_, _, a := w.served(apiMission)
	for pair, want := range map[string]string{key + ":api_token": strings.Repeat("*", len(key)) + " and api_token", "administrator:hunter2": "administrator and *******"} {
		w.write("pair", pair)
		equal(t, "echo", passes(t, a.get(resourceURL)).body, want)
	}
}

func TestRotationCannotPushARequestsSecretOutOfTheScrubber(t *testing.T) {
	w := newWorld(t)
	lines, _ := w.upstream.stream("/slow")
	w.configure("credentials", "{api: {hosts: api.test, file: token}}")
	_, _, a := w.served(accepted + "grants: {url: 'https://api.test', credential: api}")
	w.write("token", "the-first-token")
	body := a.open("https://api.test/slow")
	for i := range 6 {
		w.write("token", fmt.Sprint("a-later-token-", i))
		passes(t, a.get("https://api.test/"))
	}
	lines <- "the-first-token a-later-token-5"
	nextLine(t, body, "*************** ***************")
}
