package pep

import "github.com/egress-pep/egress-pep/permits"

// answer gives the response that a profile holds for the request. Nothing is sent, so
// spending the permit only records it.
func (x *exchange) answer(permit *permits.Permit) error {
	if err := permit.Spend(x.ctx); err != nil {
		return err
	}
	x.status = permit.Answer.Status
	x.writeBody(permit.Answer.Status, permit.Answer.ContentType, []byte(permit.Answer.Body))
	return nil
}
