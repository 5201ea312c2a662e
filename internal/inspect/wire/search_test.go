package wire

import (
	"slices"
	"strings"
	"testing"
)

var inWidgets = searchScope{"repo:acme/widgets"}

// searchRows gives a piece of each query's refusal. R stands for the repository's term.
var searchRows = map[string]string{
	`R`: "", `repo:Acme/Widgets is:pr`: "", `R state:open review-requested:@me`: "",
	`( crash OR "null pointer" ) label:"good first issue" R (in:body OR in:title)`: "",
	`R -label:bug,"won't fix" NOT flaky AND comments:>=3 created:2024-01-01..*`:    "",
	`( R größe ) author:dependabot[bot] R #42 "f(x) OR std::vec"`:                  "",

	``: "must hold", `crash`: "must hold", `(R)`: "must hold", `(a OR R)`: "must hold", `is:pr`: "must hold",
	`repo:acme/secrets`: "no repository", `R repo:acme/secrets`: "no repository", `R REPO:acme/secrets`: "no repository",
	`R org:acme`: "no repository", `R user:acme`: "no repository", `R (a OR owner:acme)`: "no repository",
	`R,acme/secrets`: "no repository", `R2`: "no repository", `repo:acme/widgetſ`: "no repository",
	`-R`: "no repository", `NOT R`: "no repository", `not (R) R`: "no repository", `"R"`: "no repository", `R "a org:acme"`: "no repository",
	`R OR secret`: "OR outside", `secret or R`: "OR outside", `( a ) OR ( b ) R`: "OR outside",
	`a) OR (b R`: "can read", `(a R`: "can read", `(a NOT) R`: "can read", `NOT () R`: "can read", `R NOT`: "can read",
	`"a R`: "can read", `'a R b'`: "can read", `/a R b/`: "can read", `"a\" R "b"`: "can read", `a"b R c"`: "can read",
	`- R`: "can read", `label: R`: "can read", `label:a, R`: "can read", `NOT "" R`: "can read", `R a,OR,b`: "can read",
	"R\tOR b": "can read", "R\u00a0OR b": "can read", "R \"a\nb\"": "can read", `R || b`: "can read", `R enterprise:acme`: "does not know",
	`R ` + strings.Repeat("a", maxSearchBytes): "longer than",
}

var withRepository = strings.NewReplacer("OR", "OR", "REPO", "REPO", "R", "repo:acme/widgets").Replace

func TestSearch(t *testing.T) {
	for query, want := range searchRows {
		if err := inWidgets.check(withRepository(query)); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%.80q: got %v, want %q", query, err, want)
		}
	}
	pulls := searchScope{"repo:acme/widgets", "is:pr review-requested:"}
	for query, passes := range map[string]bool{`R is:pr`: true, `R review-requested:a`: true, `R`: false, `R NOT is:pr`: false, `R (a OR is:pr)`: false} {
		if err := pulls.check(withRepository(query)); (err == nil) != passes {
			t.Errorf("%q: got %v", query, err)
		}
	}
}

// FuzzSearchNamesOneRepository reads what passes as a parser would that knows no quotes or parentheses.
func FuzzSearchNamesOneRepository(f *testing.F) {
	for query := range searchRows {
		f.Add(withRepository(query))
	}
	f.Fuzz(func(t *testing.T, query string) {
		if inWidgets.check(query) != nil {
			return
		}
		words := strings.Fields(strings.NewReplacer("(", " ", ")", " ", `"`, " ").Replace(strings.ToLower(query)))
		scopes := slices.DeleteFunc(words, func(word string) bool {
			qualifier, _, found := strings.Cut(strings.TrimPrefix(word, "-"), ":")
			return !found || !slices.Contains([]string{"repo", "org", "user", "owner"}, qualifier)
		})
		if !slices.Equal(slices.Compact(scopes), inWidgets) {
			t.Fatalf("%q passed with %q", query, scopes)
		}
	})
}
