package main

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
)

// requestFlags describe a request as curl's flags do, so that the same words
// give the same bytes.
type requestFlags struct {
	method        string
	headers, data []string
	dataBinary    string
}

func (f *requestFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&f.method, "request", "X", "", "the `method` (default GET, or POST with a body); WEBSOCKET for a handshake")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a `header`, as \"Name: value\"")
	flags.StringArrayVarP(&f.data, "data", "d", nil, "the `body`, a form unless -H says otherwise; @file drops line breaks, as in curl")
	flags.StringVar(&f.dataBinary, "data-binary", "", "the `body`, or @file, byte for byte")
	command.MarkFlagsMutuallyExclusive("data", "data-binary")
}

func (a *app) buildRequest(f *requestFlags, url string) (*http.Request, error) {
	body, err := f.body(a.stdin)
	if err != nil {
		return nil, usagef("cannot read the body: %w", err)
	}
	return describeRequest(f.method, url, f.headers, body)
}

// describeRequest applies curl's defaults. Headers are "Name: value" lines, and body
// is nil if there is none.
func describeRequest(method, url string, headers []string, body io.Reader) (*http.Request, error) {
	header := http.Header{}
	for _, line := range headers {
		name, value, found := strings.Cut(line, ":")
		if value = strings.TrimSpace(value); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, usagef(`%s... is not a header; write it as "Name: value"`, safetext.Quote(name))
		}
		header.Add(name, value)
	}
	if types, stated := header["Content-Type"]; !stated && body != nil {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if stated && types[0] == "" {
		header.Del("Content-Type")
	}
	return admin.NewRequest(method, url, header, body)
}

// body returns nil when no flag gives a body.
func (f *requestFlags) body(stdin io.Reader) (io.Reader, error) {
	if f.dataBinary != "" {
		return openData(f.dataBinary, stdin)
	}
	if f.data == nil {
		return nil, nil
	}
	var parts [][]byte
	for _, data := range f.data {
		source, err := openData(data, stdin)
		if err != nil {
			return nil, err
		}
		const mostBytes = 64 << 20
		part, err := io.ReadAll(io.LimitReader(source, mostBytes+1))
		if err != nil {
			return nil, err
		}
		if len(part) > mostBytes {
			return nil, errors.New("it is larger than 64 MiB; use --data-binary")
		}
		if strings.HasPrefix(data, "@") {
			part = bytes.ReplaceAll(bytes.ReplaceAll(part, []byte("\r"), nil), []byte("\n"), nil)
		}
		parts = append(parts, part)
	}
	return bytes.NewReader(bytes.Join(parts, []byte("&"))), nil
}

// openData leaves a file open: the process ends with the command.
func openData(data string, stdin io.Reader) (io.Reader, error) {
	switch path, isFile := strings.CutPrefix(data, "@"); {
	case !isFile:
		return strings.NewReader(data), nil
	case path == "-":
		return stdin, nil
	default:
		return os.Open(path)
	}
}
