package markdown

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"
)

// ticks lets a sample be written with ´ for a backtick.
var ticks = strings.NewReplacer("´", "`").Replace

var harmless = []string{
	"Plain text, with [a link](https://example.com/a_(b)) and <https://example.com>.",
	"Use ´vec![0; n]´, as [the book](https://example.com) says.",
	"Use vec![0; n], as [the book](https://example.com) says.",
	"Use vec![vec![0; n]; m] or vec![a[0]], as [the book][b] says.\n\n[b]: https://example.com",
	"It works![^1] See ´vec![\"\\n\"]´.\n\n[^note]: Mostly.",
	"#![deny(warnings)] is in [lib.rs](src/lib.rs).",
	"Write ´![alt](url)´ or ´´<img src=\"´\">´´ for an image.",
	"# The ´<img src=x>´ tag",
	"´´´html\n\t<img src=\"https://example.com/a.png\">\n´´´\n\nAnd ´![a](b)´.",
	"1. First\r\n\r\n   ~~~md\r\n   ![a](b)\r\n   ~~~\r\n",
	"> ´´´\n> ![a](b)\n> ´´´",
	"Code:\n\n    ![a](b)\n",
	"<!-- Describe the change. -->\n\n<details open>\n<summary>Log</summary>\n\n´´´\n<img src=x>\n´´´\n\n</details>",
	"| Syntax | Use |\n|---|---|\n| ´![a](b)´ | An image |",
	"Return Vec<String> or Option<Image> if a < b, and <a href=\"https://example.com\">this</a><br>otherwise.",
	"´´´mermaid\ngraph TD;\n  A[Start<br/>here] --> B{Done?};\n  style A fill:#f9f;\n´´´\n\nSee https://example.com.",
	"´´´suggestion\nlet v = vec![0; n];\n´´´",
}

var fetching = map[error][]string{
	errImage: {
		"![](//bad.test)", "![a\nb](//bad.test)", "[![a](//bad.test)](x)", "![a [b] c](//bad.test)", "![a [b](c)](//bad.test)",
		"![a ´]´](//bad.test)", `![a \]](//bad.test)`, `![<b title="]">](//bad.test)`, "![" + strings.Repeat("a", 2000) + "](//bad.test)",
		"![a]\n\n[A]: //bad.test", "[b]: //bad.test\n\n![a][b]", "![a][]\n\n> [a]:\n> //bad.test", "> ![a\n> b]\n\n[a b]: //bad.test",
		"![ss]\n\n[ß]: //bad.test", "![a\\]b]\n\n[a\\]b]: //bad.test",
		// In each of these, goldmark alone sees code.
		"| a | b |\n|-|-|\n| ´ | ![](//bad.test) ´ |",
		"´´´\r´´´\r![](//bad.test)\n´´´",
		"[^a]: Note\n\n    ![](//bad.test)\n\n[^a]",
		"* -\n\n    - ![](//bad.test)", "- \n  \n     ![](//bad.test)", "- [ ] \n´\n2. ´![](//bad.test)´",
		"http://a.test/´ ![](//bad.test) ´",
		"$´$ ![](//bad.test) ´",
		strings.Repeat("´", 1001) + " ![](//bad.test) " + strings.Repeat("´", 1001),
		strings.Repeat("~", 300) + "\n" + strings.Repeat("~", 260) + "\n![](//bad.test)",
		"<search>a\n´´´\n\n´´´\n\n´´´\n![](//bad.test)",
		"<textarea>\n\n´´´\n</textarea>\n´´´\n![](//bad.test)",
		"a <!-- -- ´ --> ´ ´ ![](//bad.test) ´",
		"[a]: /b '´'\n![](//bad.test) ´",
	},
	errHTML: {
		"<IMG src=//bad.test>", "<img/src=//bad.test>", "<image\nsrc=//bad.test>", "<picture><source srcset=//bad.test></picture>",
		"<video poster=//bad.test>", "<audio src=//bad.test>", "> <img\n> src=//bad.test>", "<div>\n´<img src=//bad.test>´",
		"<table background=//bad.test>", `<p style="background: url(//bad.test)">`, "<style>@import '//bad.test'</style>",
		"<svg><use href=//bad.test /></svg>", "<textarea><embed src=//bad.test></textarea>", "<object data=//bad.test>",
		"<pre lang=mermaid>graph</pre>",
	},
	errCoding: {"´´´\xechtml\n<img src=//bad.test>\n"},
	errDiagram: {
		"´´´mermaid\nflowchart\nA@{ img: \"https://bad.test\" }\n´´´",
		"´´´Mermaid x\ngraph\nA[\"<img src='http:bad.test'>\"]\n´´´",
		"- ~~~merm&#97;id\n  graph\n  A[\"#47;#47;bad.test\"]\n  ~~~",
		"´´´mermaid\n---\nconfig:\n  themeCSS: a\n---\ngraph\n´´´",
		"´´´mermaid\nsequenceDiagram\nproperties A: {\"icon\": \"\\u002f/bad.test\"}\n´´´",
		"\t\n´´´mermaid\ngraph\nA[/\n/bad.test]\n´´´",
	},
}

func TestCheckNoImages(t *testing.T) {
	for _, text := range harmless {
		if err := CheckNoImages(ticks(text)); err != nil {
			t.Errorf("%q %v", text, err)
		}
	}
	for want, texts := range fetching {
		for _, text := range texts {
			if err := CheckNoImages(ticks(text)); !errors.Is(err, want) {
				t.Errorf("%.200q: got %v, want %v", text, err, want)
			}
		}
	}
	for _, long := range []string{"<b>" + strings.Repeat("a", maxBytes), "!" + strings.Repeat("[", maxBrackets+1), "<b>" + strings.Repeat("\n", maxLines+1), strings.Repeat("> -\t", 26) + "<b>"} {
		if err := CheckNoImages(long); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%.20s... gave %v", long, err)
		}
	}
}

func addSamples(f *testing.F) {
	for _, texts := range append([][]string{harmless}, fetching[errImage], fetching[errHTML], fetching[errDiagram]) {
		for _, text := range texts {
			f.Add(ticks(text))
		}
	}
}

func expectNoImage(t *testing.T, text string, page []byte) {
	t.Helper()
	if bytes.Contains(bytes.ToLower(page), []byte("<img ")) {
		t.Fatalf("%q passed, and gives %s", text, page)
	}
}

func FuzzWhatPassesHasNoImageWithExtensions(f *testing.F) {
	addSamples(f)
	engine := goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote), goldmark.WithRendererOptions(renderer.WithUnsafe()))
	f.Fuzz(func(t *testing.T, text string) {
		var page bytes.Buffer
		if CheckNoImages(text) == nil && engine.Convert([]byte(text), &page) == nil {
			expectNoImage(t, text, page.Bytes())
		}
	})
}

// FuzzWhatPassesHasNoImageOnGitHub asks the parser that GitHub publishes.
func FuzzWhatPassesHasNoImageOnGitHub(f *testing.F) {
	if _, err := exec.LookPath("cmark-gfm"); err != nil && os.Getenv("CI") == "" {
		f.Skip("cmark-gfm is not installed")
	}
	addSamples(f)
	f.Fuzz(func(t *testing.T, text string) {
		if !markup().MatchString(text) || CheckNoImages(text) != nil {
			return
		}
		command := exec.CommandContext(t.Context(), "cmark-gfm", strings.Fields("--unsafe -e table -e autolink -e footnotes -e strikethrough -e tasklist")...)
		command.Stdin = strings.NewReader(text)
		page, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		expectNoImage(t, text, page)
	})
}
