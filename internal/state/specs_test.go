package state

import "testing"

func TestOnlyTheSameFileAndProfilesShareASpec(t *testing.T) {
	const file = "grants: [{url: 'https://a.test'}]"
	var specs SharedSpecs
	first, err := specs.parse("first", []byte(file), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct {
		file, compiled string
		shared         bool
	}{{file, "", true}, {file + "\ngoal: another", "", false}, {file, "[]", false}} {
		if spec, err := specs.parse("second", []byte(row.file), []byte(row.compiled)); err != nil || (spec == first) != row.shared {
			t.Errorf("%+v: shared is %t, %v", row, spec == first, err)
		}
	}
}
