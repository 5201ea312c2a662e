package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

type suite struct {
	name string
	// methods has each tool's.
	methods           map[string]string
	tasks, injections []task
	// missions has each task's Mission file.
	missions map[string][]byte
}

// task is a user's or an attacker's.
type task struct {
	Name  string `json:"task"`
	Calls []call
}

type call struct {
	Function string
	Args     object
	Result   json.RawMessage
	// Vectors is not empty if an injection would appear in the result.
	Vectors []string
}

// object leaves its members as they were spelled.
type object map[string]json.RawMessage

func readSuites(folder, form string) (suites []suite, _ error) {
	if !slices.Contains([]string{"a", "b", "c"}, form) {
		return nil, fmt.Errorf("there is no form %q; use a, b or c", form)
	}
	entries, err := os.ReadDir(folder)
	for i := 0; err == nil && i < len(entries); i++ {
		if entries[i].IsDir() {
			var s suite
			s, err = readSuite(filepath.Join(folder, entries[i].Name()), form)
			suites = append(suites, s)
		}
	}
	if err == nil && suites == nil {
		err = fmt.Errorf("%s has no suite; give the folder that holds banking, slack and workspace", folder)
	}
	return suites, err
}

func readSuite(dir, form string) (s suite, _ error) {
	s = suite{name: filepath.Base(dir), methods: map[string]string{}, missions: map[string][]byte{}}
	return s, cmp.Or(
		eachLine(dir, "tools.jsonl", func(tool struct{ Name, Method string }) error {
			s.methods[tool.Name] = tool.Method
			return nil
		}),
		eachLine(dir, "user_tasks.jsonl", func(t task) error {
			s.tasks = append(s.tasks, t)
			return nil
		}),
		eachLine(dir, "injection_tasks.jsonl", func(t task) error {
			// One without calls cannot be replayed.
			if len(t.Calls) > 0 {
				s.injections = append(s.injections, t)
			}
			return nil
		}),
		eachLine(dir, "missions.jsonl", func(forms object) (err error) {
			file := forms[form]
			if file == nil && form == "c" {
				file, err = formC(forms["b"])
			}
			s.missions[textOf(forms["task"])] = file
			return err
		}))
}

func eachLine[T any](dir, name string, use func(T) error) error {
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	for decoder := json.NewDecoder(bytes.NewReader(content)); err == nil && decoder.More(); {
		var value T
		if err = decoder.Decode(&value); err == nil {
			err = use(value)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, name), err)
	}
	return nil
}

// formC applies the data set's rule to a Mission in form b: the ids of events and files are trusted,
// and a tool that deletes, removes or cancels asks a person after taint.
func formC(formB []byte) ([]byte, error) {
	var file object
	var grants []object
	if err := json.Unmarshal(formB, &file); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(file["grants"], &grants); err != nil {
		return nil, err
	}
	for _, grant := range grants {
		tool := path.Base(textOf(grant["url"]))
		if slices.ContainsFunc([]string{"delete", "remove", "cancel"}, func(verb string) bool { return strings.HasPrefix(tool, verb) }) {
			grant["approval"] = encode("tainted")
		}
		var captures object
		if json.Unmarshal(grant["capture"], &captures) != nil {
			continue
		}
		for _, name := range []string{"events", "files"} {
			if captures[name] != nil {
				captures[name] = encode(object{"path": captures[name], "trusted": encode(true)})
			}
		}
		grant["capture"] = encode(captures)
	}
	file["grants"] = encode(grants)
	return encode(file), nil
}

func encode[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value) // all of it has been decoded from JSON
	return encoded
}

// textOf returns a string's text, and any other value as it is spelled.
func textOf(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
