package state

import (
	"runtime"
	"sync"
	"weak"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// SharedSpecs parses a file once for all the Missions that were made from it, and for all
// the children of each. It keeps a Spec only while something else does. The zero value is ready.
type SharedSpecs struct {
	// byDigest maps the digests of a file and its compiled grants to a weak.Pointer[mission.Spec].
	byDigest sync.Map
}

// LoadChain is the function of that name, for a caller that changes no Spec.
func (s *SharedSpecs) LoadChain(r store.Reader, id string) ([]decide.Mission, error) {
	return loadChain(r, id, s.parse)
}

func (s *SharedSpecs) parse(name string, file, compiled []byte) (*mission.Spec, error) {
	key := digest.Of(file) + digest.Of(compiled)
	if known, found := s.byDigest.Load(key); found {
		if spec := known.(weak.Pointer[mission.Spec]).Value(); spec != nil {
			return spec, nil
		}
	}
	spec, err := mission.ParseCompiled(name, file, compiled)
	if err == nil {
		s.byDigest.Store(key, weak.Make(spec))
		runtime.AddCleanup(spec, func(gone weak.Pointer[mission.Spec]) { s.byDigest.CompareAndDelete(key, gone) }, weak.Make(spec))
	}
	return spec, err
}
