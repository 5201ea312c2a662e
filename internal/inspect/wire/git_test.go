package wire

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

var (
	zero = strings.Repeat("0", 40)
	some = strings.Repeat("a", 40)
)

func compile(t testing.TB, config string) Format {
	t.Helper()
	format, err := Compile([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	return format
}

func request(body string) Request {
	return Request{
		Header: map[string][]string{"Content-Type": {"application/json"}}, MaxBytes: 1 << 20,
		Body:     io.NewSectionReader(strings.NewReader(body), 0, int64(len(body))),
		Identify: func(*Lookups, string) (Identity, error) { return Identity{}, nil },
	}
}

// outcome writes a reading as name=value words, and a refusal as its reason and detail.
func outcome(format Format, r Request) string {
	reading, err := format.Read(r)
	if err != nil {
		return err.Error()
	}
	if reading.Probe {
		return "probe"
	}
	return strings.Join(flatten("", mission.Value{Kind: mission.Object, Members: reading.Params}), " ")
}

func flatten(name string, v mission.Value) (words []string) {
	if v.Scalar() {
		return []string{name[1:] + "=" + v.Text}
	}
	for _, item := range v.Items {
		words = append(words, flatten(name, item)...)
	}
	for _, m := range v.Members {
		words = append(words, flatten(name+"."+m.Name, m.Value)...)
	}
	return words
}

// expect takes a want that starts with "!" for a piece of a refusal.
func expect(t *testing.T, format Format, r Request, want string) {
	t.Helper()
	got := outcome(format, r)
	if piece, refuses := strings.CutPrefix(want, "!"); got != want && (!refuses || !strings.Contains(got, piece) || !strings.Contains(got, ": ")) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func packets(lines ...string) string {
	var body []byte
	for _, line := range lines {
		body = appendPacket(body, line)
	}
	return string(body) + flushPacket
}

var (
	update   = some + " " + some + " refs/heads/a"
	pushRows = map[string]struct{ body, want string }{
		"probe":              {"0000", "probe"},
		"update":             {packets(update+"\x00 report-status-v2 side-band-64k agent=git/2.39.5") + "PACKrest", "ref=refs/heads/a action=update"},
		"create and delete":  {packets(zero+" "+some+" refs/heads/a\n", some+" "+zero+" refs/tags/b"), "ref=refs/heads/a action=create ref=refs/tags/b action=delete"},
		"zero to zero":       {packets(zero + " " + zero + " refs/heads/a"), "ref=refs/heads/a action=delete"},
		"shallow":            {packets("shallow "+some+"\n", update), "ref=refs/heads/a action=update"},
		"SHA-256":            {packets(strings.Repeat("0", 64) + " " + strings.Repeat("b", 64) + " refs/heads/a"), "ref=refs/heads/a action=create"},
		"empty":              {"", "!cut short"},
		"data after a probe": {"0000" + packets(update), "!names no ref"},
		"only shallow":       {packets("shallow " + some), "!names no ref"},
		"second list":        {packets(update) + packets(update), "!other than a pack"},
		"options":            {packets(update+"\x00push-options") + packets("x"), "!push options"},
		"late capabilities":  {packets(update, update+"\x00push-options"), "!malformed command"},
		"hidden capability":  {packets(update + "\x00quiet\npush-options"), "!capability"},
		"certificate":        {packets("push-cert\x00report-status", update), "!signed"},
		"two line ends":      {packets(update + "\n\n"), "!malformed command"},
		"mixed hashes":       {packets(some + " " + strings.Repeat("0", 40) + strings.Repeat("1", 24) + " refs/heads/a"), "!malformed command"},
		"no flush":           {strings.TrimSuffix(packets(update), flushPacket), "!cut short"},
		"delimiter":          {"0001" + packets(update), "!malformed pkt-line"},
		"empty line":         {"0004" + packets(update), "!malformed pkt-line"},
		"signed length":      {"+00a", "!malformed pkt-line"},
	}
)

const gitConfig = `{"format":"git-receive-pack"}`

func TestPush(t *testing.T) {
	format := compile(t, gitConfig)
	for name, row := range pushRows {
		t.Run(name, func(t *testing.T) {
			r := request(row.body)
			expect(t, format, r, row.want)
			expect(t, format, r, row.want)
		})
	}
	queried, compressed, long, huge := request("0000"), request("0000"), request(packets(update, update)), request(packets(update)+"PACK")
	queried.Query, compressed.Header["Content-Encoding"], long.MaxBytes = "a=b", []string{"gzip"}, 150
	huge.MaxBytes = huge.Body.Size()
	huge.Body = request(packets(update) + "PACK" + strings.Repeat("x", 2<<20)).Body
	expect(t, format, queried, "!no query")
	expect(t, format, compressed, "!compressed")
	expect(t, format, long, "!too long")
	expect(t, format, huge, "ref=refs/heads/a action=update")
}

func TestGitRefusal(t *testing.T) {
	report := packets("unpack ok\n", "ng refs/heads/a not so\n")
	for capabilities, want := range map[string]string{
		"report-status": report, "report-status-v2 side-band-64k push-options": packets("\x01" + report), "side-band-64k": "",
	} {
		answer, ok := GitRefusal(nil, request(packets(update+"\x00"+capabilities)).Body, "not\nso")
		if string(answer) != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", capabilities, answer, want)
		}
	}
}

func onlyRefuses(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*mission.Refusal](err); err != nil && !ok {
		t.Errorf("not a refusal: %v", err)
	}
}

func FuzzPush(f *testing.F) {
	for _, row := range pushRows {
		f.Add(row.body)
	}
	format := compile(f, gitConfig)
	f.Fuzz(func(t *testing.T, body string) {
		reading, err := format.Read(request(body))
		onlyRefuses(t, err)
		if err == nil && (reading.Probe != (body == flushPacket) || reading.Probe != (len(reading.Params) == 0)) {
			t.Errorf("got %v", reading)
		}
		answer, _ := GitRefusal(nil, request(body).Body, body)
		for rest := strings.NewReader(string(answer)); rest.Len() > 0; {
			if _, err := readPacket(rest); err != nil {
				t.Fatalf("the answer %q is malformed", answer)
			}
		}
	})
}
