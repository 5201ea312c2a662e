package relay

import (
	"bufio"
	"encoding/base64"
	"io"
)

// InBase64 is for a carrier that takes only text. Each line is the base64 of some of the stream, and has at most 1 MiB.
func InBase64(from io.Reader, to io.WriteCloser) (io.Reader, io.WriteCloser) {
	decoded, feed := io.Pipe()
	go func() {
		lines := bufio.NewScanner(from)
		lines.Buffer(nil, 1<<20)
		var err error
		for err == nil && lines.Scan() {
			var data []byte
			if data, err = base64.StdEncoding.DecodeString(lines.Text()); err == nil {
				_, err = feed.Write(data)
			}
		}
		feed.CloseWithError(err)
	}()
	return decoded, lineWriter{to}
}

type lineWriter struct{ io.WriteCloser }

func (w lineWriter) Write(p []byte) (int, error) {
	_, err := w.WriteCloser.Write(append(base64.StdEncoding.AppendEncode(nil, p), '\n'))
	return len(p), err
}
