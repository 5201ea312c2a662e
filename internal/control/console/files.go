package console

import (
	"net/http"
	"path"
	"slices"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
)

// need is what a call takes from this machine's files.
type need int

const (
	// needsConfig is the default, so that a new route does not work on a broken config.
	needsConfig need = iota
	// needsNothing is for calls that only watch, stop or deny, which no broken file may block.
	needsNothing
	// needsMatrix is for calls that admit a Mission, which go by the capability files as they are now.
	needsMatrix
)

func needOf(method, pattern string) need {
	switch action, isRead := path.Base(pattern), method == http.MethodGet; {
	case isRead && action != "scope" && action != "ca":
		return needsNothing
	case slices.Contains([]string{"suspend", "revoke", "revoke-all", "complete", "deny"}, action):
		return needsNothing
	case slices.Contains([]string{"resume", "replace", "missions"}, action):
		return needsMatrix
	}
	return needsConfig
}

// fileLoader loads for each call what the command of the same name would load.
type fileLoader struct {
	identify admin.Authenticator
	// configErr is set if only the config's store could be read.
	configErr error
	// reloadMatrix is called by one request at a time, so that an older matrix cannot replace a newer one.
	reloadMatrix func() error
	reloading    sync.Mutex
}

func (l *fileLoader) authenticate(r *http.Request) (admin.Caller, error) {
	caller, err := l.identify(r)
	switch need := needOf(r.Method, r.Pattern); {
	case err != nil, need == needsNothing:
	case l.configErr != nil:
		err = unusableFile(l.configErr, "mend it, and start egress-pep console again. Until then it only watches, stops and denies")
	case need == needsMatrix:
		l.reloading.Lock()
		defer l.reloading.Unlock()
		if err = l.reloadMatrix(); err != nil {
			err = unusableFile(err, "mend it, and try again")
		}
	}
	return caller, err
}

func unusableFile(cause error, remedy string) error {
	return admin.NewProblem(http.StatusUnprocessableEntity, "unusable_file", "a file does not load (%s); %s", safetext.Message(cause.Error()), remedy)
}
