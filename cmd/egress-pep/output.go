package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

func (a *app) printJSON(value any) error { return writeJSON(a.stdout, value, "  ") }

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
func (a *app) print(value any, words func(w io.Writer)) error {
	if a.json {
		return a.printJSON(value)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	words(table)
	return table.Flush()
}

// printed returns what prints a value, as JSON or in words.
func printed[T any](a *app, words func(io.Writer, T)) func(T) error {
	return func(value T) error { return a.print(value, func(w io.Writer) { words(w, value) }) }
}

// notef writes a line to standard error.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintf(a.stderr, "egress-pep: "+format+"\n", args...)
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func listNames(names []string) string {
	const listed = 10
	text := safetext.Line(strings.Join(names[:min(len(names), listed)], ", "))
	if len(names) > listed {
		text += " and " + safetext.Count(int64(len(names)-listed), "other")
	}
	return text
}
