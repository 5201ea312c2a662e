package pep

import (
	"io"
	"maps"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// passLogin lets a permitted request carry the agent's own login, if its grant is for that
// and the login is the pinned one. The token was taken out before the decision, so that no
// held request stores it. offered has the headers as they came.
func passLogin(pins *login.Pins, permit *permits.Permit, offered http.Header) error {
	use, action := permit.Grant.Details().Login, &permit.Action
	if use == "" {
		return nil
	}
	header := http.Header{}
	maps.Copy(header, action.Header)
	action.Header = header
	if use == mission.LoginRefresh {
		// The gateway must be able to read the new tokens.
		header.Set("Accept-Encoding", "identity")
		return pins.CheckRefresh(action.URL.Query, header, io.NewSectionReader(action.Body.Data, 0, action.Body.Size))
	}
	authorization, err := pins.Authorization(offered["Authorization"])
	header.Set("Authorization", authorization)
	return err
}
