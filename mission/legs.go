package mission

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// Legs is a set of the three capabilities that together let an agent leak.
type Legs uint8

// The legs, and the set of all three.
const (
	ExternalComm Legs = 1 << iota
	PrivateData
	UntrustedInput

	Trifecta = ExternalComm | PrivateData | UntrustedInput
)

// legNames is in the order of the bits, which is also alphabetical.
var legNames = []string{"external_comm", "private_data", "untrusted_input"}

// ParseLeg reads one leg's name.
func ParseLeg(text string) (Legs, error) {
	bit := slices.Index(legNames, strings.ToLower(strings.TrimSpace(text)))
	if bit < 0 {
		return 0, fmt.Errorf("unknown leg %s; %s", safetext.Quote(text), yamlfile.Suggest(text, legNames))
	}
	return 1 << bit, nil
}

// Has reports whether every leg of other is in the set.
func (l Legs) Has(other Legs) bool { return l&other == other }

// Names returns the legs' names, sorted.
func (l Legs) Names() []string {
	names := []string{}
	for bit, name := range legNames {
		if l.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return names
}

func (l Legs) String() string {
	if l == 0 {
		return "none"
	}
	return strings.Join(l.Names(), ", ")
}

// MarshalJSON writes the sorted names.
func (l Legs) MarshalJSON() ([]byte, error) { return json.Marshal(l.Names()) }

// UnmarshalJSON reads a list of names.
func (l *Legs) UnmarshalJSON(data []byte) error {
	var names []string
	if err := json.Unmarshal(data, &names); err != nil {
		return err
	}
	*l = 0
	for _, name := range names {
		leg, err := ParseLeg(name)
		if err != nil {
			return err
		}
		*l |= leg
	}
	return nil
}
