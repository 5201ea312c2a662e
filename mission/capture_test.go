package mission_test

import (
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

func TestMistakesInCapturesNameTheirRemedy(t *testing.T) {
	for keys, want := range map[string]string{
		"capture: results.email":                             "write it as {contacts: results.email}",
		"capture: {a: }":                                     "has no",
		"capture: {a: []}":                                   "has no path",
		"capture: {a: {trusted: true}}":                      "there is no path",
		"capture: {a: {path: id, trust: true}}":              "trusted",
		"capture: {a: '$.results[*].email'}":                 "goes through every list",
		"capture: {a: 'results[].email'}":                    "goes through every list",
		"capture: {a: a..b}":                                 "is not a path",
		"capture: {a: 'header:'}":                            "header:Location",
		"capture: {id: id, trusted: true}":                   "belongs to one capture",
		"capture: {a: results.0.id}":                         "goes through every list",
		"capture: {a: /results/id}":                          "is not a path",
		"capture: {a: id}}, {url: 'https://a.test/{a}.json'": "as a whole segment",
		"capture: {a.b: id}":                                 "not a name",
		"capture: {.a: id}":                                  "not a name",
		"params: {to: {from: 'a b'}}":                        "is not the name of captured values",
		"params: {to: {from: a, absent: true}}":              "absent allows no value",
	} {
		if _, err := mission.Parse("file", []byte("grants: [{url: 'https://a.test', "+keys+"}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestBracesAreCharactersInAFileFromBeforeCaptures(t *testing.T) {
	target, _ := mission.ParseURL("https://a.test/7")
	for file, isPlaceholder := range map[string]bool{
		"grants: [{url: 'https://a.test/{id}'}]":                    false,
		"grants: [{url: 'https://a.test/{id}', capture: {id: id}}]": true,
		"version: 2\ngrants: [{url: 'https://a.test/{id}'}]":        true,
		"version: 2\ngrants: [{url: 'https://a.test/%7Bid%7D'}]":    false,
	} {
		spec, err := mission.Parse("file", []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		if grants, _ := spec.Cover("GET", target); (grants != nil) != isPlaceholder {
			t.Errorf("%s covers %v", file, grants)
		}
	}
}

func TestParamsCheckAloneTakesNoValueForCaptured(t *testing.T) {
	spec, err := mission.Parse("file", []byte("grants: [{url: 'https://a.test', params: {to: {from: a}}}]"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := spec.Grants[0].Params.Check([]mission.Param{{Name: "to", Value: mission.Value{Kind: mission.Text, Text: "bob"}}}); err == nil {
		t.Error("it passes")
	}
}
