package registry

import (
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

func TestCapabilityFilesAreReadInAnyCase(t *testing.T) {
	m := mustLoad(t, Sources{OperatorDir: dirWith(t, map[string]string{
		"b.YAML": "tools: [{name: first, capabilities: [private_data]}]",
		"c.Yml":  "tools: [{name: second, capabilities: [private_data]}]",
	})})
	private, err := mission.ParseLeg("private_data")
	if err != nil {
		t.Fatal(err)
	}
	expectLegs(t, m, map[string]mission.Legs{"first": private, "second": private})
}
