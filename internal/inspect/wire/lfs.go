package wire

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
)

// maxLFSObjects is above the 100 that git-lfs asks for at once, which is also GitHub's limit.
const maxLFSObjects = 256

// LFSAction is a request that a Git LFS server tells its client to make.
type LFSAction struct {
	Method, URL string
	Header      http.Header
}

// lfsMethods has the actions of the basic transfer, which is the only one over plain HTTP.
var lfsMethods = map[string]string{"download": http.MethodGet, "upload": http.MethodPut, "verify": http.MethodPost}

// LFSActions reads the answer to a batch request. Its error quotes nothing of it.
func LFSActions(answer []byte) (actions []LFSAction, err error) {
	var batch struct {
		Objects []struct {
			Actions map[string]struct {
				Href   string            `json:"href"`
				Header map[string]string `json:"header"`
			} `json:"actions"`
		} `json:"objects"`
	}
	if json.Unmarshal(answer, &batch) != nil || len(batch.Objects) > maxLFSObjects {
		return nil, fmt.Errorf("the answer is not a Git LFS batch of up to %d objects", maxLFSObjects)
	}
	for _, object := range batch.Objects {
		for name, method := range lfsMethods {
			if given, present := object.Actions[name]; present {
				action := LFSAction{Method: method, URL: given.Href, Header: http.Header{}}
				for key, value := range given.Header {
					action.Header.Add(key, value)
				}
				actions = append(actions, action)
			}
		}
	}
	return actions, nil
}
