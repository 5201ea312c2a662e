package pep

import (
	"bytes"
	"io"
	"net/http"

	"github.com/egress-pep/egress-pep/permits"
)

const maxLFSBatchBytes = 1 << 20

// readLFSBatch holds back a batch answer until the transfers that it names are open.
func (x *exchange) readLFSBatch(permit *permits.Permit, response *http.Response) error {
	gathered := &gatheredBody{countedBody: countedBody{ReadCloser: response.Body}, x: x}
	x.cleanups = append(x.cleanups, gathered.release)
	// A longer answer is cut, and so does not parse.
	answer, err := io.ReadAll(io.LimitReader(gathered, maxLFSBatchBytes))
	if err != nil {
		return x.failure(errUpstreamBroke)
	}
	response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(answer), response.Body))
	return permit.OpenLFSActions(x.ctx, answer)
}
