package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// output is where a command prints, in words or as JSON.
type output struct {
	stdout, stderr *os.File
	json           bool
}

func (o *output) printJSON(value any) error { return writeJSON(o.stdout, value, "  ") }

func writeJSON(to io.Writer, value any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := to.Write(safetext.JSON(text.Bytes()))
	return err
}

// print writes value under --json, and otherwise what words writes, with its
// tab-separated columns lined up.
func (o *output) print(value any, words func(w io.Writer)) error {
	if o.json {
		return o.printJSON(value)
	}
	table := tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0)
	words(table)
	return table.Flush()
}

// printed returns what prints a value, as JSON or in words.
func printed[T any](o *output, words func(io.Writer, T)) func(T) error {
	return func(value T) error { return o.print(value, func(w io.Writer) { words(w, value) }) }
}

// notef writes a line to standard error.
func (o *output) notef(format string, args ...any) {
	fmt.Fprintf(o.stderr, "egress-pep: "+format+"\n", args...)
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
