package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/permits"
)

func FuzzMemberAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`","audience":"https://b.test`, "https://a.test")
	f.Add("audience", "\\\"\u2028\xff<")
	f.Add(`\"audience":"x\`, "")
	f.Fuzz(func(t *testing.T, decoy, audience string) {
		record := struct {
			Detail   string   `json:"detail"`
			Names    []string `json:"names"`
			Audience string   `json:"audience,omitempty"`
			Last     string   `json:"last"`
		}{decoy, []string{decoy, decoy}, audience, decoy}
		line, err := json.Marshal(record)
		must(t, err)
		must(t, json.Unmarshal(line, &record))
		if got := member(line, "audience"); got != record.Audience {
			t.Fatalf("found %q in %s", got, line)
		}
	})
}

func FuzzQueryIsInRangeOrRefused(f *testing.F) {
	for _, seed := range []string{
		"limit=5&order=newest&after=7&type=decision,refusal&host=A.test.", "limit=0", "limit=99999999999999999999", "after=",
		"type=a&type=b", "%1b=1", "outcome=%1b", "host=%00", "limit=%zz",
	} {
		f.Add(seed)
	}
	known := []string{"limit", "order", "after", "type", "outcome", "host"}
	f.Fuzz(func(t *testing.T, raw string) {
		var q query
		err := q.parse(raw, known)
		page, filter := q.page(), new(server).readFilter(&q, decisionTypes)
		if err := errors.Join(err, q.err); err != nil {
			if problem, ok := errors.AsType[*Problem](err); !ok || problem.Status != http.StatusBadRequest || safetext.Message(err.Error()) != err.Error() {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		stock, err := url.ParseQuery(raw)
		must(t, err)
		if page.Limit < 1 || page.Limit > permits.MaxPage || page.After != strings.Join(stock["after"], ",") ||
			!utf8.ValidString(page.After+filter.host) || strings.Contains(page.After+filter.host, "\x00") ||
			slices.ContainsFunc(filter.types, func(name string) bool { return !slices.Contains(decisionTypes, name) }) {
			t.Fatalf("read as %+v and %+v", page, filter)
		}
	})
}

func FuzzPlainHTTPGoesToLoopbackOnly(f *testing.F) {
	for _, seed := range []string{"http://LOCALHOST:3129/", "http://[::1]", "https://a.test/pep", "http://localhost.a.test", "http://127.0.0.1@a.test", "http://localho\u017ft:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		base, err := parseServer(text)
		if err != nil {
			return
		}
		sent, err := url.Parse(base.String())
		must(t, err)
		if address, _ := netip.ParseAddr(sent.Hostname()); sent.User != nil || (sent.Scheme != "https" && !address.IsLoopback()) {
			t.Fatalf("a token would go to %s", sent)
		}
	})
}

// cannedStream answers every request with one body, and touches no network.
type cannedStream struct{ io.Reader }

func (c cannedStream) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(c)}, nil
}

// FuzzAStreamCutAnywhereResumesInPlace shows that the reader's place is the last record that it delivered.
func FuzzAStreamCutAnywhereResumesInPlace(f *testing.F) {
	f.Add("plain", uint16(9999))
	f.Add("\n\nid: 9\ndata: {}\n\n\u2028\u202e", uint16(250))
	f.Add("", uint16(6))
	f.Fuzz(func(t *testing.T, detail string, cut uint16) {
		line, err := encode(map[string]string{"detail": detail})
		must(t, err)
		var sent []byte
		for seq := uint64(1); seq <= 3; seq++ {
			data, err := encode(recordView{Seq: seq, Summary: detail, Record: line})
			must(t, err)
			sent = slices.Concat(sent, []byte(": alive\n\nid: "+eventID(seq, "n")+"\ndata: "), safetext.JSON(data), []byte("\n"))
		}
		sent = sent[:min(int(cut), len(sent))]
		c := &Client{base: &url.URL{Scheme: "http", Host: "127.0.0.1"}, http: &http.Client{Transport: cannedStream{iotest.HalfReader(bytes.NewReader(sent))}}}
		at, delivered := eventID(0, "n"), uint64(0)
		_, err = c.follow(t.Context(), nil, &at, func(e audit.Entry) error {
			var got map[string]string
			if delivered++; json.Unmarshal(e.Line, &got) != nil || e.Seq != delivered || got["detail"] != string([]rune(detail)) {
				t.Fatalf("delivered %d: %s", e.Seq, e.Line)
			}
			return nil
		})
		if _, resumes := errors.AsType[unreachableError](err); !resumes || at != eventID(delivered, "n") || int(delivered) != bytes.Count(sent, []byte("}\n\n")) {
			t.Fatalf("%d records of %q, at %s: %v", delivered, sent, at, err)
		}
	})
}
