package project

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// mavenCentral is built into Maven, which would have to download a plugin to print it.
	mavenCentral  = "https://repo.maven.apache.org/maven2"
	mavenSettings = ".m2/settings.xml"
)

var mavenClient = &client{ask: askMaven}

type mirror struct {
	URL      string `xml:"url"`
	MirrorOf string `xml:"mirrorOf"`
}

func askMaven(_ context.Context, p *programs) (settings, error) {
	var file struct {
		Mirrors []mirror `xml:"mirrors>mirror"`
	}
	content := p.settingsFile(filepath.Join(os.Getenv("HOME"), mavenSettings))
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(content, nil)))
	// A URL is ASCII, whichever encoding the file declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	if len(content) > 0 && decoder.Decode(&file) != nil {
		return settings{}, errors.New("your ~/.m2/settings.xml is not well formed")
	}
	// Maven prefers a mirror of exactly that repository to one with a pattern.
	at := slices.IndexFunc(file.Mirrors, func(m mirror) bool { return strings.TrimSpace(m.MirrorOf) == "central" })
	if at < 0 {
		at = slices.IndexFunc(file.Mirrors, mirror.coversCentral)
	}
	known := settings{url: mavenCentral, hints: []string{"Maven has no lockfile, so any artifact of this repository may be downloaded. To narrow that, add groups."}}
	if at >= 0 {
		known.url = strings.TrimSpace(file.Mirrors[at].URL)
		known.hints = append(known.hints, "The sandbox hides ~/.m2/settings.xml, which can hold passwords: give mvn -s a copy that has only this mirror.")
	}
	return known, nil
}

func (m mirror) coversCentral() bool {
	names := strings.FieldsFunc(m.MirrorOf, func(r rune) bool { return r == ',' || r <= ' ' })
	return !slices.Contains(names, "!central") && slices.ContainsFunc(names, func(name string) bool { return name == "*" || name == "external:*" || name == "central" })
}
