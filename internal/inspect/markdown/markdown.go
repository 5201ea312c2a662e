// Package markdown finds what would make a Markdown renderer, or its reader's browser,
// fetch a URL. Such a URL can carry data to any host.
//
// goldmark parses the text, but the service has another parser. So the text is also
// searched for whatever any parser could take for an image, and only code that all of
// them read as code is left out of that search.
package markdown

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/parser"
	renderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	// maxBytes has room for GitHub's limit of 65,536 characters, at four bytes each.
	maxBytes = 256 << 10
	// Parsing can take time in proportion to the brackets times the bytes, and to the depth times the lines.
	maxBrackets = 2000
	maxLines    = 5000
)

var (
	errImage   = errors.New("has an image, or text that could be read as one, whose URL would be fetched from any host; make it a link, or put it in a fenced code block")
	errHTML    = errors.New("has HTML that could fetch a URL from any host; remove it, or put it in a fenced code block")
	errDiagram = errors.New("has a Mermaid diagram that could fetch a URL from any host; leave out its URLs, images, escapes and settings")
	errCoding  = errors.New("is not UTF-8, so it cannot be checked for images; send it as UTF-8")

	// markup is in all text that could fetch anything.
	markup  = lazy.Regexp("!\\[|<[A-Za-z]|```|~~~")
	tooDeep = lazy.Regexp(`(?m)^(?:[ \t]*(?:>|(?:[-*+]|\d+[.)])[ \t])){51}`)
	// fetchingTag finds the elements that GitHub keeps and that can fetch, or can hold a diagram.
	fetchingTag = lazy.Regexp(`(?i)<(?:img|image|source|video|audio|track|pre|code)[^a-z0-9>-]`)
)

// CheckNoImages fails if showing the text could fetch a URL. Its error continues a
// sentence about the text, and quotes none of it.
func CheckNoImages(body string) error {
	if !markup().MatchString(body) {
		return nil
	}
	// Parsers differ on such bytes. GitHub's does not open a code block on a line that has one.
	if !utf8.ValidString(body) {
		return errCoding
	}
	if len(body) > maxBytes || strings.Count(body, "[")+strings.Count(body, "<") > maxBrackets || strings.Count(body, "\n") > maxLines || tooDeep().MatchString(body) {
		return fmt.Errorf("is too large to check for images: it may have %d bytes, %d lines, %d of [ and <, and 50 levels of lists and quotes", maxBytes, maxLines, maxBrackets)
	}
	source := []byte(strings.ReplaceAll(body, "\r\n", "\n"))
	engine := newEngine()
	document := engine.Parser().Parse(text.NewReader(source))
	prose, err := withoutCode(document, source)
	switch {
	case err != nil:
		return err
	case mayHaveImage(prose, definitionsIn(string(source))):
		return errImage
	case fetchingTag().MatchString(prose):
		return errHTML
	}
	if at := diagramFence().FindStringIndex(prose); at != nil && diagramFetches(prose[at[0]:]) {
		return errDiagram
	}
	var page bytes.Buffer
	if engine.Renderer().Render(&page, source, document) != nil || !isInert(&page) {
		return errHTML
	}
	return nil
}

// newEngine leaves link definitions as paragraphs, since parsers differ on where one ends. It
// leaves out emphasis, which cannot make or hide an image, and can take quadratic time.
func newEngine() goldmark.Markdown {
	return goldmark.New(goldmark.WithRendererOptions(renderer.WithUnsafe()), goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(parser.DefaultBlockParsers()...),
		parser.WithInlineParsers(util.Prioritized(parser.NewCodeSpanParser(), 1), util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(parser.NewAutoLinkParser(), 3), util.Prioritized(parser.NewRawHTMLParser(), 4)),
	)))
}

var inertAttributes = strings.Fields("align alt class colspan dir height id name open rowspan start title type valign width")

// isInert allows any element but a style or script, because prose such as Vec<String> reads as one.
// Without attributes, none of them has a URL.
func isInert(page *bytes.Buffer) bool {
	tokens := html.NewTokenizer(page)
	for tokens.Next() != html.ErrorToken {
		token := tokens.Token()
		if token.Type != html.StartTagToken && token.Type != html.SelfClosingTagToken {
			continue
		}
		// A sanitizer may drop a <textarea> or the like, and keep what is in it.
		tokens.NextIsNotRawText()
		if token.Data == "style" || token.Data == "script" || slices.ContainsFunc(token.Attr, func(a html.Attribute) bool {
			return a.Val != "" && !slices.Contains(inertAttributes, a.Key) && (token.Data != "a" || a.Key != "href")
		}) {
			return false
		}
	}
	return true
}

var (
	// diagramFence takes an escape in a fence's language for "mermaid".
	diagramFence = lazy.Regexp("(?i)(?:```|~~~)[^`\n]*(?:mermaid|&|\\\\)")
	// diagramFiller is white space, which a URL may hold, bare tags and colours.
	diagramFiller = lazy.Regexp(`(?i)\s|<br ?/?>|<<\w+>>|:#[0-9a-f]{3,8};`)
	// diagramURL finds the start of any absolute URL, each kind of escape that could spell
	// one, and the parts of the language that take an image or a style sheet.
	diagramURL = lazy.Regexp(`(?i)//|\\|https?:|[&#]\w+;|&#|url\(|@import|@\{|%%\{|config["']?:|\$\$|!\[|<[a-z]|[^\PC]`)
)

// diagramFetches reports a diagram in which a URL could be spelled. Mermaid has many
// places for an image, and gains more, but each needs a URL.
func diagramFetches(diagram string) bool {
	return diagramURL().MatchString(diagramFiller().ReplaceAllString(diagram, ""))
}
