package inspect

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/inspect/depends"
	"github.com/egress-pep/egress-pep/mission"
)

// packageTree applies a grant that was added for one package. It admits that package, and each
// that the registry's own answers under the grant have named as a dependency. A version must be a plain
// release, or one that those answers have named, so that it cannot hold a message.
type packageTree struct{}

func (packageTree) Name() string { return "dependencies" }

func (packageTree) Reads(g *mission.Grant) Part {
	return when(g.Details().Package != nil, RequestHead|ResponseBody)
}

func dependencyDigest(family string, of *mission.Package, name string) string {
	return digest.Printf("%s package %q needs %q", family, of, name)
}

func (packageTree) Request(r *Request) (err error) {
	allowed := r.Grant.Details().Package
	asked, admitted := r.Grant.Details().PackageAt(r.URL)
	switch {
	case !admitted:
	case asked.Name == allowed.Name && (allowed.Version == "" || asked.Version == "" || asked.Version == allowed.Version):
	// go asks for each start of an import path, to learn which is the module.
	case allowed.Kind == "gomod" && strings.HasPrefix(allowed.Name, asked.Name+"/"):
	default:
		if admitted, err = r.Facts.Vouched(dependencyDigest(r.Facts.Family(), allowed, asked.Name)); err != nil {
			return err
		}
	}
	if admitted && asked.Version != "" && !depends.IsRelease(asked.Version) && (asked.Name != allowed.Name || asked.Version != allowed.Version) {
		if admitted, err = r.Facts.Vouched(dependencyDigest(r.Facts.Family(), allowed, asked.Name+"@"+asked.Version)); err != nil {
			return err
		}
	}
	if !admitted {
		return mission.Refuse(mission.OutOfAuthority, "the package is not one that %s depends on", allowed)
	}
	if r.Root && depends.ParserFor(allowed.Kind, r.URL.Path()) != nil {
		r.Header = unconditional(r.Header)
	}
	return nil
}

func (packageTree) Response(r *Response) error {
	url := r.To.Request.URL
	if r.To.Followed != nil {
		url = r.To.Followed.From
	}
	path := url.Path()
	for _, grant := range r.To.Grants {
		allowed := grant.Details().Package
		if allowed == nil || r.StatusCode != http.StatusOK || depends.ParserFor(allowed.Kind, path) == nil {
			continue
		}
		shared := readAlong(r.Body, func(body io.Reader) error {
			var digests []string
			asked, _ := grant.Details().PackageAt(url) // the grant has covered it
			for _, name := range depends.ParserFor(allowed.Kind, path)(body) {
				// The name of an npm package's scope has a slash after it.
				if strings.HasPrefix(name, "@") && !strings.Contains(name, "/") {
					name = asked.Name + name
				}
				digests = append(digests, dependencyDigest(r.To.Family, allowed, name))
			}
			return r.Gateway.Vouch(digests)
		})
		r.Body = shared
		r.Gateway.CloseLater(shared)
	}
	return nil
}

// readAlong gives use what is read from a body. The last byte is held back until use has
// returned, so that a client cannot act on the body before the gateway has.
func readAlong(body io.ReadCloser, use func(io.Reader) error) io.ReadCloser {
	copied, feed := io.Pipe()
	b := &sharedBody{ReadCloser: body, ahead: bufio.NewReaderSize(io.TeeReader(body, feed), 32<<10), feed: feed, used: make(chan struct{})}
	go func() {
		defer close(b.used)
		b.failure = use(copied)
		_, _ = io.Copy(io.Discard, copied) // it ends with the feed
	}()
	return b
}

type sharedBody struct {
	io.ReadCloser
	ahead *bufio.Reader
	feed  *io.PipeWriter
	// failure is set once used is closed.
	used    chan struct{}
	failure error
}

func (b *sharedBody) Read(p []byte) (int, error) {
	n, err := b.ahead.Read(p)
	if _, end := b.ahead.Peek(1); end != nil {
		b.feed.Close()
		if <-b.used; b.failure != nil {
			return 0, b.failure
		}
		err = cmp.Or(err, end)
	}
	return n, err
}

func (b *sharedBody) Close() error {
	b.feed.Close()
	return b.ReadCloser.Close()
}
