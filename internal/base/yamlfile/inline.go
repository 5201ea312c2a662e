package yamlfile

import (
	"strconv"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

var plainWord = lazy.Regexp(`^[A-Za-z][\w./-]*$`)

// Inline writes text so that YAML reads it as that text, on one line.
func Inline(text string) string {
	unquoted := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if plainWord().MatchString(text) && unquoted.ShortTag() == "!!str" {
		return text
	}
	return strconv.QuoteToASCII(text)
}
