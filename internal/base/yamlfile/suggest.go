package yamlfile

import (
	"fmt"
	"strings"
)

// Suggest is the remedy for a word that is not among the choices.
func Suggest(word string, choices []string) string {
	word = strings.ReplaceAll(strings.ToLower(word), "-", "_")
	best, nearest := "", 3
	for _, choice := range choices {
		if len(word) > len(choice)+nearest {
			continue
		}
		if distance := editDistance(word, strings.ToLower(choice)); distance < min(nearest, len(choice)) {
			best, nearest = choice, distance
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// editDistance counts two swapped neighbours as one edit, like any other typo.
func editDistance(a, b string) int {
	var earlier, above []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = min(earlier[j-2], above[j], row[j-1]) + 1
			default:
				row[j] = min(above[j-1], above[j], row[j-1]) + 1
			}
		}
		earlier, above = above, row
	}
	return above[len(b)]
}
