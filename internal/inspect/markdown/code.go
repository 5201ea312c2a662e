package markdown

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// These are the places where CommonMark's versions, GitHub's extensions and the limits of
// its parser, cmark-gfm, can lead to another reading than goldmark's.
var (
	// oddText has a line ending, a space or a run of marks that parsers treat differently.
	oddText = lazy.Regexp("[\\x00-\\x08\\x0b-\\x1f\\x{feff}]|`{20}|~{20}")
	// oddLayout is a tab, which can be indentation, or a list item that starts with an empty line.
	oddLayout = lazy.Regexp(`(?m)\t|^[ >]*(?:(?:[-*+]|\d+[.)])[ >]+)*(?:[-*+]|\d+[.)]) *(?:\[.\] *)?$`)
	// commonHTML starts a block that ends in the same place under every version.
	commonHTML = lazy.Regexp(`^<(?:!--\s|/?(?:details|summary|div|p|table)[ >])`)
	// blockStart is a paragraph's line that another parser could take for the start of a block.
	blockStart = lazy.Regexp("(?m)^[ >]*(?:<|\\$\\$|\\[\\^)|```|~~~")
	tableRule  = lazy.Regexp(`(?m)^[ >|:-]*(?:[|:] *-|- *[|:])[ |:-]*$`)
	looseRow   = lazy.Regexp(`(?m)^[^|]`)
	// blankedSpan is a code span on one line, once its content is blanked.
	blankedSpan = lazy.Regexp("`+ ?\x00+ ?`+")
	// takesBacktick finds what could swallow a backtick, once each span is a NUL: another
	// backtick, an escape, HTML, mathematics, a link's destination or label, and a bare URL.
	takesBacktick = lazy.Regexp("[`\\\\<$]|\\]\\([^\\s()\x00]*[\\s(\x00]|\\]\\[[^\\]]*\x00|\\]:|(?:://|www\\.)\\S*\x00")
)

// maxDepth is far below the depth at which cmark-gfm stops nesting lists.
const maxDepth = 20

// codeFinder blanks code, in the order of the text.
type codeFinder struct {
	source, prose []byte
	// done is where the last block ended.
	done int
	err  error
}

// withoutCode returns the source with NULs in place of the code that every parser reads as
// code. It stops at the first block that parsers could end in different places, because
// all later code could then be read as prose, and prose as code.
func withoutCode(document ast.Node, source []byte) (string, error) {
	f := codeFinder{source: source, prose: bytes.Clone(source)}
	if !oddText().Match(source) {
		f.blocks(document, 0)
	}
	return string(f.prose), f.err
}

// blocks reports whether the reading of what follows is still certain.
func (f *codeFinder) blocks(parent ast.Node, depth int) bool {
	for block := parent.FirstChild(); block != nil; block = block.NextSibling() {
		if block.Lines().Len() > 0 {
			if !f.leaf(block, depth == 0) {
				return false
			}
		} else if block.Type() == ast.TypeBlock && (depth == maxDepth || !f.blocks(block, depth+1)) {
			return false
		}
	}
	return true
}

func (f *codeFinder) leaf(block ast.Node, outermost bool) bool {
	lines := block.Lines()
	start, end := lines.At(0).Start, lines.At(lines.Len()-1).Stop
	fence, fenced := block.(*ast.FencedCodeBlock)
	// The lines of a fence that nothing contains have no layout.
	layout := f.source[f.done:end]
	if fenced && outermost {
		layout = f.source[f.done:start]
	}
	if f.done = end; oddLayout().Match(layout) {
		return false
	}
	switch {
	case fenced:
		f.fence(fence)
	case block.Kind() == ast.KindCodeBlock:
		blank(f.prose[start:end], "\n")
	case block.Kind() == ast.KindHTMLBlock:
		return outermost && commonHTML().Match(f.source[start:end])
	default:
		return f.paragraph(block, text.NewSegment(start, end), outermost && block.Kind() == ast.KindParagraph)
	}
	return true
}

func (f *codeFinder) fence(block *ast.FencedCodeBlock) {
	lines := block.Lines()
	if block.Info != nil {
		info := block.Info.Segment
		if diagramFence().MatchString("~~~"+string(info.Value(f.source))) && diagramFetches(string(lines.Value(f.source))) {
			f.err = errDiagram
		}
		blank(f.prose[info.Start:info.Stop], "")
	}
	blank(f.prose[lines.At(0).Start:lines.At(lines.Len()-1).Stop], "\n")
}

// paragraph blanks the code spans of a paragraph or heading: all of them, or none.
func (f *codeFinder) paragraph(block ast.Node, at text.Segment, outermost bool) bool {
	content := f.source[at.Start:at.Stop]
	table, kept := tableRule().Match(content), "\n"
	if blockStart().Match(content) || (table && (!outermost || looseRow().Match(content))) || (!outermost && bytes.Contains(content, []byte("]:"))) {
		return false
	}
	if table {
		// A cell ends at a bar, even inside a span.
		kept += "|"
	}
	blanked := f.prose[at.Start:at.Stop]
	_ = ast.Walk(block, func(n ast.Node, _ bool) (ast.WalkStatus, error) { // it never fails
		if code, ok := n.(*ast.Text); ok && n.Parent().Kind() == ast.KindCodeSpan {
			blank(f.prose[code.Segment.Start:code.Segment.Stop], kept)
		}
		return ast.WalkContinue, nil
	})
	if takesBacktick().Match(blankedSpan().ReplaceAll(blanked, []byte{0})) {
		copy(blanked, content)
	}
	return true
}

func blank(code []byte, kept string) {
	for i, b := range code {
		if bytes.IndexByte([]byte(kept), b) < 0 {
			code[i] = 0
		}
	}
}
