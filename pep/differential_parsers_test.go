package pep_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"unicode"
)

// fields has the names that a parser finds, each with its value as decoded JSON. A file is an object.
type fields = map[string]any

// reading is what one server finds in a request.
type reading struct {
	Query, Form fields
	JSON        any
}

// A parser returns nil if it rejects the request.
type parser func(sample) *reading

func realParsers(t *testing.T) map[string]parser {
	parsers := map[string]parser{
		"go": goParser, "php": phpParser(t),
		"rack": lineParser(t, "/usr/bin/ruby", "-W0", "-EUTF-8", "testdata/parsers/rack.rb"),
		"qs":   lineParser(t, "node", "testdata/parsers/qs.cjs"),
	}
	for _, name := range []string{"tornado", "bottle", "flask"} {
		parsers[name] = lineParser(t, "/usr/bin/python3", "-I", "-Wignore", "testdata/parsers/wsgi.py", name)
	}
	return parsers
}

// startParser returns the program's input, and its output and errors together.
func startParser(t *testing.T, program string, args ...string) (io.Writer, *bufio.Reader) {
	command := exec.CommandContext(t.Context(), program, args...)
	in, out := must(command.StdinPipe()), must(command.StdoutPipe())
	command.Stderr = command.Stdout
	command.Env = append(os.Environ(), "NODE_PATH=/usr/share/nodejs")
	must(0, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context has ended it
	return in, bufio.NewReader(out)
}

func decodeReading(t *testing.T, program string, answer []byte) (found *reading) {
	decoder := json.NewDecoder(bytes.NewReader(answer))
	decoder.UseNumber()
	if err := decoder.Decode(&found); err != nil {
		t.Errorf("%s answered %.200q", program, answer)
	}
	return found
}

func lineParser(t *testing.T, program string, args ...string) parser {
	in, out := startParser(t, program, args...)
	return func(s sample) *reading {
		// A nil body would be null.
		s.Body = append([]byte{}, s.Body...)
		_ = json.NewEncoder(in).Encode(s) // a parser that has ended is reported for its answer
		line, _ := out.ReadBytes('\n')
		return decodeReading(t, program, line)
	}
}

func phpParser(t *testing.T) parser {
	_, out := startParser(t, "php", "-n", "-q", "-d", "display_errors=0", "-S", "127.0.0.1:0", "testdata/parsers/form.php")
	address := regexp.MustCompile(`http://[0-9.:]+`).FindString(must(out.ReadString('\n')))
	go func() { _, _ = io.Copy(io.Discard, out) }()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(s sample) *reading {
		response, err := client.Do(s.request(address))
		if err != nil {
			// PHP's own server hangs up on a URL that is not ASCII.
			if !strings.ContainsFunc(s.Query, func(r rune) bool { return r > unicode.MaxASCII }) {
				t.Errorf("php: %v", err)
			}
			return nil
		}
		defer response.Body.Close()
		return decodeReading(t, "php", must(io.ReadAll(response.Body)))
	}
}

// goParser ignores errors in a form, as FormValue does.
func goParser(s sample) *reading {
	r := s.request("http://a.test")
	_ = r.ParseMultipartForm(1 << 20)
	asFields := func(values url.Values) fields {
		found := fields{}
		for name, list := range values {
			var items []any
			for _, value := range list {
				items = append(items, value)
			}
			found[name] = items
		}
		return found
	}
	found := &reading{Query: asFields(r.URL.Query()), Form: asFields(r.PostForm)}
	if r.MultipartForm != nil {
		for name := range r.MultipartForm.File {
			found.Form[name] = fields{}
		}
	}
	// A struct's field takes its name in any case.
	var typed struct{ Group any }
	if json.Unmarshal(s.Body, &found.JSON) == nil && json.Unmarshal(s.Body, &typed) == nil && typed.Group != nil {
		found.JSON.(fields)["group"] = typed.Group
	}
	return found
}
